// How a kind of model is found in a folder, checked and loaded.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/config_issues.h"
#include "serving/model.h"

namespace parley::serving {

// One version of a model.
struct ModelSource {
  // The spec that the config declares. Without a config, it has only a name and a version.
  ModelSpec spec;
  // Where the files may lie: the version's own folder, if that has any, and then the model's.
  std::vector<std::filesystem::path> folders;
  // A client sent the files, so they may name none outside the model's folder.
  bool uploaded = false;
};

struct Backend {
  // Loads the weights. If it adds errors, its result is dropped.
  using Load = std::function<absl::StatusOr<ModelHandle>(ConfigIssues&)>;

  std::string name;
  std::string platform;  // another way for a config to name it; may be empty
  std::string alias;     // another server's back end that it stands in for; may be empty
  // The back end's models have sequences and are decoupled, whatever their configs say.
  bool streams = false;
  // The back end chooses each model's device. If false, all run on the CPU.
  bool uses_gpus = false;
  // Config settings, such as "input.dims". Each also covers the settings nested in it.
  std::vector<std::string_view> supported_settings;
  // Whether a model that names no back end is of this kind.
  std::function<bool(const ModelSource&)> recognizes;
  // Checks what can be checked quickly. The result is usable if this adds no errors.
  std::function<Load(ModelSource, ConfigIssues&)> plan;
};

}  // namespace parley::serving
