#include "hub/repository_cache.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "hub/repository.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "models--";
constexpr size_t kMaxRefBytes = 100;

bool IsComplete(const fs::path& snapshot) {
  const auto has = [&](std::string_view file) { return IsFile(snapshot / file); };
  if (!std::ranges::all_of(RequiredFiles(has), has)) return false;
  if (has(kWeights) || IsEncoder(has)) return true;
  const auto shards = ShardsToFetch(snapshot / kShardIndex);
  return shards.ok() && std::ranges::all_of(*shards, has);
}

// Includes links that lead nowhere.
std::vector<fs::path> FilesNamed(const fs::path& folder, const std::set<std::string>& names) {
  std::vector<fs::path> files;
  for (const std::string& name : names) {
    std::error_code missing;
    if (fs::exists(fs::symlink_status(folder / name, missing))) files.push_back(folder / name);
  }
  return files;
}

bool LinksToBlob(const fs::path& path) {
  std::error_code no_link;
  return fs::read_symlink(path, no_link).parent_path().filename() == "blobs";
}

// The .onnx files that have their .onnx.json.
std::vector<fs::path> VoicesIn(const fs::path& snapshot) {
  std::vector<fs::path> files = Descendants(snapshot);
  std::erase_if(files, [](const fs::path& file) {
    return file.extension() != ".onnx" || !IsFile(file) || !IsFile(file.native() + ".json");
  });
  return files;
}

// The blobs that the links in `folder` name, except for the links in `skipped`.
std::set<fs::path> LinkedBlobs(const fs::path& folder, const fs::path& skipped = {}) {
  std::set<fs::path> names;
  for (const fs::path& path : Descendants(folder)) {
    const bool is_skipped = !skipped.empty() && path.native().starts_with(skipped.native() + "/");
    if (LinksToBlob(path) && !is_skipped) names.insert(fs::read_symlink(path).filename());
  }
  return names;
}

}  // namespace

std::vector<CachedModel> RepositoryCache::List(const fs::path& cache, const Support& support) {
  std::vector<CachedModel> all;
  for (const fs::path& folder : Children(cache)) {
    const std::string name = folder.filename();
    if (!name.starts_with(kPrefix)) continue;
    const std::string id = absl::StrReplaceAll(name.substr(kPrefix.size()), {{"--", "/"}});
    if (!RepositoryName::Parse(id)) continue;
    for (CachedModel& model : RepositoryCache(cache, id).Models(support))
      all.push_back(std::move(model));
  }
  return all;
}

RepositoryCache::RepositoryCache(const fs::path& cache, std::string id)
    : id_(std::move(id)),
      folder_(cache / absl::StrCat(kPrefix, absl::StrReplaceAll(id_, {{"/", "--"}}))) {}

fs::path RepositoryCache::Blob(std::string_view checksum) const {
  return folder_ / "blobs" / checksum;
}

fs::path RepositoryCache::Snapshot(std::string_view commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepositoryCache::Work() const { return folder_ / ".parley-downloads-v1"; }

fs::path RepositoryCache::Staged(std::string_view commit) const { return Work() / commit; }

std::string RepositoryCache::CommitOf(std::string_view revision) const {
  if (IsSha1(revision)) return std::string(revision);
  std::string commit = ReadFile(folder_ / "refs" / revision, kMaxRefBytes).value_or("");
  absl::StripAsciiWhitespace(&commit);
  return IsSha1(commit) ? commit : "";
}

std::optional<fs::path> RepositoryCache::Find(std::string_view revision) const {
  const std::string commit = CommitOf(revision);
  if (commit.empty() || !IsComplete(Snapshot(commit))) return std::nullopt;
  return Snapshot(commit);
}

std::vector<fs::path> RepositoryCache::FilesOf(const fs::path& snapshot) {
  const auto has = [&](std::string_view file) { return IsFile(snapshot / file); };
  const auto required = RequiredFiles(has);
  std::set<std::string> names(required.begin(), required.end());
  if (IsEncoder(has)) {
    names.insert(kEncoderFiles.begin(), kEncoderFiles.end());
    return FilesNamed(snapshot, names);
  }
  names.insert(kOptionalFiles.begin(), kOptionalFiles.end());
  const bool single = IsFile(snapshot / kWeights);
  names.emplace(single ? kWeights : kShardIndex);
  if (const auto shards = ShardsToFetch(snapshot / kShardIndex); !single && shards.ok()) {
    names.insert(shards->begin(), shards->end());
  }
  return FilesNamed(snapshot, names);
}

std::vector<std::string> RepositoryCache::RevisionsOf(std::string_view commit) const {
  std::vector<std::string> revisions;
  for (const fs::path& ref : Descendants(folder_ / "refs")) {
    std::string revision = ref.lexically_relative(folder_ / "refs");
    if (CommitOf(revision) == commit) revisions.push_back(std::move(revision));
  }
  return revisions;
}

std::optional<fs::path> RepositoryCache::FindListed(std::string_view revision,
                                                    const Support& support) const {
  const std::optional<fs::path> snapshot = Find(revision.empty() ? "main" : revision);
  return snapshot && support.recognizes(*snapshot) ? snapshot : std::nullopt;
}

std::vector<CachedModel> RepositoryCache::Models(const Support& support) const {
  std::vector<CachedModel> models;
  for (const fs::path& snapshot : Children(folder_ / "snapshots")) {
    const std::string commit = snapshot.filename();
    if (!IsSha1(commit) || !FindListed(commit, support)) continue;
    const std::vector<std::string> revisions = RevisionsOf(commit);
    const std::string suffix = "@" + (revisions.empty() ? commit : revisions[0]);
    models.push_back({.name = CommitOf("main") == commit ? id_ : id_ + suffix,
                      .folder = snapshot,
                      .bytes = BytesOf(FilesOf(snapshot))});
  }
  for (const fs::path& file : VoicesIn(folder_ / "snapshots")) {
    models.push_back({.name = absl::StrCat(id_, ":", file.stem().native()),
                      .folder = FindVoice("", file.stem().native()).front(),
                      .bytes = BytesOf({file, file.native() + ".json"})});
  }
  if (IsFolder(Work())) {
    models.push_back({.name = id_, .folder = folder_, .bytes = BytesIn(Work()), .complete = false});
  }
  return models;
}

bool RepositoryCache::Lists(std::string_view revision, const Support& support) const {
  return FindListed(revision, support) || (revision.empty() && IsFolder(Work()));
}

absl::Status RepositoryCache::Remove(std::string_view revision, const Support& support) const {
  return Lock().Run([&] {
    const bool keeps_work = !revision.empty() && IsFolder(Work());
    if (const auto snapshot = FindListed(revision, support)) RemoveFiles(*snapshot);
    if (!keeps_work) DiscardWork();
    return absl::OkStatus();
  });
}

// Through the work folder, so that an interrupted removal is listed, and can be finished.
void RepositoryCache::RemoveFiles(const fs::path& snapshot) const {
  const fs::path removed = Work() / ("removed-" + snapshot.filename().string());
  fs::create_directories(removed);
  // A link leads to a folder of the user's own.
  const bool linked = fs::is_symlink(snapshot);
  if (!linked) {
    for (const fs::path& file : FilesOf(snapshot)) {
      const fs::path folder = file.parent_path();
      fs::rename(file,
                 removed / absl::StrCat(folder.filename().native(), file.filename().native()));
      if (folder != snapshot && fs::is_empty(folder)) fs::remove(folder);
    }
  }
  if (linked || fs::is_empty(snapshot)) RemoveSnapshot(snapshot);
  Discard(removed);
}

void RepositoryCache::RemoveSnapshot(const fs::path& snapshot) const {
  for (const std::string& revision : RevisionsOf(snapshot.filename().native())) {
    fs::remove(folder_ / "refs" / revision);
  }
  fs::remove(snapshot);
}

std::vector<fs::path> RepositoryCache::FindVoice(std::string_view revision,
                                                 std::string_view voice) const {
  const std::string commit = CommitOf(revision.empty() ? "main" : revision);
  const auto is_current = [&](const fs::path& file) {
    return *file.lexically_relative(folder_ / "snapshots").begin() == commit;
  };
  std::vector<fs::path> files = VoicesIn(folder_ / "snapshots");
  std::erase_if(files, [&](const fs::path& file) {
    return file.stem() != voice || (!revision.empty() && !is_current(file));
  });
  std::ranges::partition(files, is_current);
  return files;
}

absl::Status RepositoryCache::RemoveVoice(std::string_view revision, std::string_view voice) const {
  return Lock().Run([&] {
    const bool keeps_work = IsFolder(Work());
    const fs::path removed = Work() / "removed-voice";
    fs::create_directories(removed);
    for (int count = 0; const fs::path& file : FindVoice(revision, voice)) {
      for (const fs::path& each : {file, fs::path(file.native() + ".json")}) {
        fs::rename(each, removed / absl::StrCat(count++));
      }
      fs::path folder = file.parent_path();
      for (; folder.parent_path() != folder_ / "snapshots" && fs::is_empty(folder);
           folder = folder.parent_path()) {
        fs::remove(folder);
      }
      if (fs::is_empty(folder)) RemoveSnapshot(folder);
    }
    keeps_work ? Discard(removed) : DiscardWork();
    return absl::OkStatus();
  });
}

void RepositoryCache::Discard(const fs::path& links) const {
  const std::set<fs::path> kept = LinkedBlobs(folder_, links);
  for (const fs::path& blob : LinkedBlobs(links)) {
    if (!kept.contains(blob)) fs::remove(Blob(blob.native()));
  }
  fs::remove_all(links);
}

void RepositoryCache::DiscardWork() const {
  for (const fs::path& path : Children(Work())) {
    if (IsFolder(path)) Discard(path);
  }
  fs::remove_all(Work());
  // Only refs and notes of missing files are left then.
  if (Children(folder_ / "snapshots").empty() && Children(folder_ / "blobs").empty()) {
    fs::remove_all(folder_);
  }
}

CacheLock RepositoryCache::Lock() const {
  // huggingface_hub has locks of its own. If both fetch a blob, each renames the same bytes into
  // place.
  return {folder_.parent_path() / ".locks" / folder_.filename() / "parley.lock", id_,
          "HF_HUB_CACHE"};
}

void RepositoryCache::StartWork() const {
  // huggingface_hub takes a repository without snapshots/ for corrupt.
  for (const fs::path& folder : {folder_ / "snapshots", folder_ / "blobs", Work()}) {
    fs::create_directories(folder);
  }
}

void RepositoryCache::Stage(std::string_view commit, std::string_view file,
                            std::string_view checksum) const {
  const fs::path link = Staged(commit) / file;
  fs::create_directories(link.parent_path());
  fs::remove(link);
  const fs::path target = checksum.empty() ? Snapshot(commit) / file : Blob(checksum);
  fs::create_symlink(target.lexically_relative(link.parent_path()), link);
}

absl::Status RepositoryCache::Publish(std::string_view revision, std::string_view commit) const {
  std::vector<fs::path> links = Descendants(Staged(commit));
  // The weights come last, so that a snapshot that has them is complete.
  std::ranges::partition(links, [](const fs::path& link) {
    return link.filename() != kWeights && link.filename() != kShardIndex &&
           link.extension() != ".onnx";
  });
  fs::create_directories(Snapshot(commit));
  for (const fs::path& link : links) {
    if (!LinksToBlob(link)) continue;
    const fs::path place = Snapshot(commit) / link.lexically_relative(Staged(commit));
    fs::create_directories(place.parent_path());
    fs::rename(link, place);
  }
  if (CommitOf(revision) != commit) {
    const fs::path ref = folder_ / "refs" / revision;
    fs::create_directories(ref.parent_path());
    PARLEY_RETURN_IF_ERROR(WriteFileAtomically(ref, commit));
  }
  DiscardWork();
  return absl::OkStatus();
}

}  // namespace parley::hub
