#include "serving/config/model_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "serving/config/config_file.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

// Sorted, and without what version control and file managers leave behind.
absl::StatusOr<std::vector<fs::path>> List(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "lost+found") {
      paths.push_back(entry->path());
    }
  }
  if (error) {
    return absl::NotFoundError(
        absl::StrCat("cannot read the folder ", folder.string(), ": ", error.message()));
  }
  std::ranges::sort(paths);
  return paths;
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

absl::StatusOr<StoredModel> ReadModel(const fs::path& folder) {
  StoredModel model{.name = folder.filename(), .folder = folder};
  fs::path config;
  PARLEY_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, List(folder));
  for (const fs::path& path : paths) {
    const std::string name = path.filename();
    int64_t version = 0;
    if (absl::SimpleAtoi(name, &version) && version >= 0 && absl::StrCat(version) == name &&
        IsFolder(path)) {
      model.versions.push_back(version);
    }
    if (absl::EqualsIgnoreCase(name, "config.pbtxt")) config = path;
  }
  if (model.versions.empty()) model.versions.push_back(1);
  std::ranges::sort(model.versions);
  if (config.empty()) {
    model.versions = {model.versions.back()};
    return model;
  }
  PARLEY_ASSIGN_OR_RETURN(ConfigFile file, ReadConfigFile(config, std::move(model.versions)));
  model.versions = std::move(file.versions);
  model.spec = std::move(file.spec);
  model.findings = std::move(file.findings);
  return model;
}

}  // namespace

std::vector<fs::path> StoredModel::FoldersOf(int64_t version) const {
  const fs::path own = folder / absl::StrCat(version);
  const auto files = List(own);
  if (files.ok() && !files->empty()) return {own, folder};
  return {folder};
}

absl::StatusOr<std::vector<StoredModel>> ReadModelStore(const fs::path& root) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, List(root));
  for (const char* mark : {"config.pbtxt", "am/final.mdl", "final.mdl"}) {
    if (std::error_code ignored; fs::exists(root / mark, ignored)) {
      return absl::InvalidArgumentError(absl::StrCat(
          root.string(), " is a model, not a model repository; name the folder that holds it"));
    }
  }
  std::vector<StoredModel> models;
  for (const fs::path& path : paths) {
    if (!IsFolder(path)) continue;
    PARLEY_ASSIGN_OR_RETURN(models.emplace_back(), ReadModel(path));
  }
  if (!models.empty()) return models;
  return absl::NotFoundError(absl::StrCat("the model repository ", root.string(),
                                          " is empty; it needs a folder for each model"));
}

}  // namespace parley::serving
