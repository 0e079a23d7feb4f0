// The settings of a speech model: those of NVIDIA's Kaldi back end for Triton, and a second pass.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "parley/recognizer.h"
#include "serving/config_issues.h"
#include "serving/model.h"

namespace parley::serving {

struct KaldiConfig {
  // Fills in what the options leave open.
  void Complete(RecognizerOptions& options) const;

  ModelSpec spec;  // fit for SpeechModel::Load
  // Unset if the config names no files. The model is then the config's own folder.
  std::optional<KaldiFiles> files;
  std::map<std::string, std::string> kaldi_options;
  std::filesystem::path second_pass;
  DeviceId device;
  Precision precision = Precision::kAuto;
};

// The result is usable if this adds no errors. A relative path is sought in each of `folders`, and
// then in the working directory.
KaldiConfig ReadKaldiConfig(ModelSpec declared, std::span<const std::filesystem::path> folders,
                            DeviceId usual_device, ConfigIssues& issues);

}  // namespace parley::serving
