#include "serving/config/model_store.h"

#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "serving/find_file.h"

namespace parley::serving {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameBytes = 255;

// The folder's entries, sorted, without what version control and file managers leave behind.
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

}  // namespace

std::vector<fs::path> StoredModel::FoldersOf(int64_t version) const {
  const fs::path own = folder / absl::StrCat(version);
  const auto files = List(own);
  if (files.ok() && !files->empty()) return {own, folder};
  return {folder};
}

absl::StatusOr<StoredModel> ReadStoredModel(std::string name, const fs::path& folder) {
  StoredModel model{.name = std::move(name), .folder = folder};
  PARLEY_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, List(folder));
  for (const fs::path& path : paths) {
    const std::string part = path.filename();
    int64_t version = 0;
    if (absl::SimpleAtoi(part, &version) && version >= 0 && absl::StrCat(version) == part &&
        IsFolder(path)) {
      model.versions.push_back(version);
    }
    if (absl::EqualsIgnoreCase(part, "config.pbtxt")) model.config_file = path;
  }
  if (model.versions.empty()) model.versions.push_back(1);
  std::ranges::sort(model.versions);
  return model;
}

absl::StatusOr<std::vector<fs::path>> ListModelFolders(const fs::path& root) {
  PARLEY_ASSIGN_OR_RETURN(std::vector<fs::path> paths, List(root));
  for (const char* mark :
       {"config.pbtxt", "am/final.mdl", "final.mdl", "model.onnx", "model.safetensors"}) {
    if (IsFile(root / mark)) {
      return Invalid(root.string(),
                     " is a model, not a model repository; name the folder that holds it");
    }
  }
  std::erase_if(paths, std::not_fn(IsFolder));
  return paths;
}

size_t Fingerprint(const fs::path& folder) {
  // Links may form cycles, so each folder is entered once, and those around the model never.
  std::set<std::pair<dev_t, ino_t>> entered;
  struct stat facts{};
  std::error_code gone;
  for (fs::path outer : {fs::canonical(folder, gone), fs::absolute(folder, gone)}) {
    while (outer.has_relative_path()) {
      outer = outer.parent_path();
      if (stat(outer.c_str(), &facts) == 0) entered.emplace(facts.st_dev, facts.st_ino);
    }
  }
  size_t hash = 0;
  for (std::vector<fs::path> waiting = {folder}; !waiting.empty();) {
    const fs::path path = std::move(waiting.back());
    waiting.pop_back();
    if (stat(path.c_str(), &facts) != 0) continue;
    hash = absl::HashOf(hash, path.native(), facts.st_ino);
    if (!S_ISDIR(facts.st_mode)) {
      hash = absl::HashOf(hash, facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
    } else if (entered.emplace(facts.st_dev, facts.st_ino).second || path == folder) {
      std::ranges::move(List(path).value_or(std::vector<fs::path>()), std::back_inserter(waiting));
    }
  }
  return hash;
}

void CheckFileName(std::string_view field, std::string_view path, ConfigIssues& issues) {
  if (!StaysInside(path)) issues.AddError(field, Quote(path), "a path within the model's folder");
}

absl::Status CheckModelName(std::string_view name) {
  if (!absl::StripAsciiWhitespace(name).empty() && name.size() <= kMaxNameBytes &&
      !name.starts_with('.') && !absl::StrContains(name, '/') && StaysInside(name)) {
    return absl::OkStatus();
  }
  return Invalid("the model name ", Quote(name),
                 " is no folder's name: it must not be blank, start with a dot or contain a slash");
}

}  // namespace parley::serving
