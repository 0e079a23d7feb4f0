#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/common/command.h"
#include "parley/recognizer.h"

namespace parley::cli {

// The flags of every command that runs a model. The groups point into this object.
class EngineFlags {
 public:
  FlagGroup HardwareGroup();
  FlagGroup KaldiGroup();
  FlagGroup NemotronGroup();

  // Sizes the worker pool and opens the device, so call it before anything uses either.
  absl::Status Apply() const;

  DeviceId device() const;
  Precision precision() const;
  // Whether any flag but --threads is given.
  bool tunes_recognizer() const;
  bool tunes_kaldi() const;
  // Downloads the second pass's model unless it is cached.
  absl::StatusOr<RecognizerOptions> FetchRecognizerOptions() const;

 private:
  std::optional<int> threads_;
  std::string device_ = "cpu";
  std::string precision_ = "auto";
  std::optional<double> beam_;
  std::optional<double> lattice_beam_;
  std::optional<int> max_active_;
  std::string second_pass_;
  std::optional<int> lookahead_ms_;
};

// For the commands that take live audio.
Flag LanguageCodeFlag(std::string* target);
Flag EndpointSilenceFlag(std::optional<int>* target);

}  // namespace parley::cli
