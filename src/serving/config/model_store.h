// A model repository on disk, in Triton's layout:
//
//   ROOT/NAME/config.pbtxt   optional
//   ROOT/NAME/1/             optional version folders; without any, the model is version 1
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/inner_path.h"
#include "serving/config_issues.h"

namespace parley::serving {

struct StoredModel {
  std::string name;
  std::filesystem::path folder;
  std::vector<int64_t> versions;      // lowest first
  std::filesystem::path config_file;  // empty if there is none
  std::string model_file;             // if the model is one file of the folder
  bool uploaded = false;
  std::string source;  // as the operator gave it, if at all; clients may use it as its name

  // See ModelSource::folders.
  std::vector<std::filesystem::path> FoldersOf(int64_t version) const;
};

// The repository's model folders, sorted by name.
absl::StatusOr<std::vector<std::filesystem::path>> ListModelFolders(
    const std::filesystem::path& root);

absl::StatusOr<StoredModel> ReadStoredModel(std::string name, const std::filesystem::path& folder);

// Changes when a file in the folder is added, removed or written.
size_t Fingerprint(const std::filesystem::path& folder);

// Adds an error if the path can lead out of the model's folder.
void CheckFileName(std::string_view field, std::string_view path, ConfigIssues& issues);

// Refuses a client's model name that could not be a folder's.
absl::Status CheckModelName(std::string_view name);

}  // namespace parley::serving
