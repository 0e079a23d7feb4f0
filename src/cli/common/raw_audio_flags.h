#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/common/command.h"
#include "media/pcm_stream.h"

namespace parley::cli {

// The flags that describe audio without a header: --encoding, --sample-rate and --channels.
class RawAudioFlags {
 public:
  // The new flags point into this object.
  void AddTo(std::vector<Flag>& flags);

  // Refuses flags that do not go together.
  absl::Status CheckUse() const;

  // Nothing if the audio has a header.
  std::optional<media::PcmFormat> format() const;

 private:
  std::string encoding_;
  std::optional<int> sample_rate_;
  std::optional<int> channels_;
};

}  // namespace parley::cli
