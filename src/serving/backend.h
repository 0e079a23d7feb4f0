// How a kind of model is found in a folder, checked and loaded.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/findings.h"
#include "serving/model.h"

namespace parley::serving {

// One version of a model.
struct ModelSource {
  // As its config declares it. Without a config, it has only a name and a version.
  ModelSpec spec;
  // Where its files may lie: the version's own folder, if that has any, and then the model's.
  std::vector<std::filesystem::path> folders;
  // A client sent its files, so they may name none outside the model's folder.
  bool uploaded = false;
};

struct Backend {
  // The slow part. It may find more faults, and its result then does not count.
  using Load = std::function<absl::StatusOr<ModelHandle>(Findings&)>;

  std::string name;
  std::string platform;  // another way for a config to name it; may be empty
  std::string alias;     // another server's back end that it stands in for; may be empty
  // Its models have sequences and are decoupled, whatever their configs say.
  bool streams = false;
  // It chooses each model's device. Otherwise they all run on the CPU.
  bool uses_gpus = false;
  // The settings that it acts on, such as "input.dims". One also stands for those within it.
  std::vector<std::string_view> honours;
  // Whether a model that names no back end is of this kind.
  std::function<bool(const ModelSource&)> recognizes;
  // Checks what can be checked quickly. The result is usable if this adds no faults.
  std::function<Load(ModelSource, Findings&)> plan;
};

}  // namespace parley::serving
