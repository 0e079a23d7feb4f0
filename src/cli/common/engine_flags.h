#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/common/command.h"
#include "parley/recognizer.h"

namespace parley::cli {

inline constexpr const char* kDefaultSpeechModel = "openai/whisper-base";

// The flags of every command that runs a model: --threads, --device and --precision, and for Kaldi
// models
// --beam, --lattice-beam, --max-active and --second-pass.
class EngineFlags {
 public:
  // The new flags point into this object.
  void AddTo(std::vector<Flag>& flags);
  // Only those that are not for speech.
  void AddCommonTo(std::vector<Flag>& flags);

  // Sizes the worker pool and opens the device, so call it before anything uses either.
  absl::Status Apply() const;

  DeviceId device() const;
  Precision precision() const;
  // Whether any flag but --threads is given.
  bool tunes_recognizer() const;
  bool tunes_kaldi() const;
  // Downloads the second pass if need be.
  absl::StatusOr<RecognizerOptions> FetchRecognizerOptions() const;

 private:
  std::optional<int> threads_;
  std::string device_ = "cpu";
  std::string precision_ = "auto";
  std::optional<double> beam_;
  std::optional<double> lattice_beam_;
  std::optional<int> max_active_;
  std::string second_pass_;
};

// Loads the model that a SOURCE names, downloading it first if need be, and logs its notes.
absl::StatusOr<std::unique_ptr<Recognizer>> LoadRecognizer(std::string_view source,
                                                           const RecognizerOptions& options);

}  // namespace parley::cli
