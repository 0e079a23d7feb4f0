// A model repository on disk, in Triton's layout:
//
//   ROOT/NAME/config.pbtxt   optional
//   ROOT/NAME/1/             optional version folders; without any, the model is version 1
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/findings.h"
#include "serving/model.h"

namespace parley::serving {

struct StoredModel {
  std::string name;
  std::filesystem::path folder;
  std::vector<int64_t> versions;  // to serve
  // From config.pbtxt, if there is one.
  std::optional<ModelSpec> spec;
  Findings findings;

  // Where a version's files may lie: its own folder, unless that is empty, and then the model's.
  std::vector<std::filesystem::path> FoldersOf(int64_t version) const;
};

// Sorted by name. An error if there are none.
absl::StatusOr<std::vector<StoredModel>> ReadModelStore(const std::filesystem::path& root);

}  // namespace parley::serving
