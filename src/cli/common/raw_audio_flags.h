#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "cli/common/command.h"
#include "media/pcm.h"

namespace parley::cli {

// The flags that describe audio without a header. The group points into this object.
class RawAudioFlags {
 public:
  FlagGroup Group();

  // Refuses flags that do not go together.
  absl::Status CheckUse() const;

  // The raw format, or nullopt without --sample-rate.
  std::optional<PcmFormat> format() const;

 private:
  std::string encoding_;
  std::optional<int> sample_rate_;
  std::optional<int> channels_;
};

// Refuses to read audio from standard input if that is a terminal.
absl::Status CheckAudioIsPiped();

}  // namespace parley::cli
