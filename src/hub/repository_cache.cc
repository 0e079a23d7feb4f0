#include "hub/repository_cache.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "hub/repository.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "models--";
constexpr size_t kMaxRefBytes = 100;

bool IsComplete(const fs::path& snapshot) {
  const auto has = [&](std::string_view file) { return IsFile(snapshot / file); };
  if (!std::ranges::all_of(RequiredFiles(has), has)) return false;
  if (has(kWeights)) return true;
  const auto shards = ShardsToFetch(snapshot / kShardIndex);
  return shards.ok() && std::ranges::all_of(*shards, has);
}

// So that an interrupted removal leaves no snapshot that only seems complete.
void MakeIncomplete(const fs::path& snapshot) {
  if (IsFolder(snapshot)) fs::remove(snapshot / kConfigFile);
}

std::set<fs::path> LinkedBlobs(const fs::path& folder) {
  std::set<fs::path> names;
  for (const fs::path& path : Descendants(folder)) {
    if (fs::is_symlink(path)) names.insert(fs::read_symlink(path).filename());
  }
  return names;
}

}  // namespace

std::vector<CachedModel> RepositoryCache::List(const fs::path& cache) {
  std::vector<CachedModel> all;
  for (const fs::path& folder : Children(cache)) {
    const std::string name = folder.filename();
    if (!name.starts_with(kPrefix)) continue;
    const std::string id = absl::StrReplaceAll(name.substr(kPrefix.size()), {{"--", "/"}});
    if (!RepositoryName::Parse(id)) continue;
    for (CachedModel& model : RepositoryCache(cache, id).Models()) all.push_back(std::move(model));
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
  const auto required =
      RequiredFiles([&](std::string_view file) { return IsFile(snapshot / file); });
  std::set<std::string> names(required.begin(), required.end());
  names.insert(kOptionalFiles.begin(), kOptionalFiles.end());
  const bool single = IsFile(snapshot / kWeights);
  names.emplace(single ? kWeights : kShardIndex);
  if (const auto shards = ShardsToFetch(snapshot / kShardIndex); !single && shards.ok()) {
    names.insert(shards->begin(), shards->end());
  }
  std::vector<fs::path> files = Children(snapshot);
  std::erase_if(files, [&](const fs::path& file) { return !names.contains(file.filename()); });
  return files;
}

std::vector<std::string> RepositoryCache::RevisionsOf(std::string_view commit) const {
  std::vector<std::string> revisions;
  for (const fs::path& ref : Descendants(folder_ / "refs")) {
    std::string revision = ref.lexically_relative(folder_ / "refs");
    if (CommitOf(revision) == commit) revisions.push_back(std::move(revision));
  }
  return revisions;
}

std::vector<CachedModel> RepositoryCache::Models() const {
  std::vector<CachedModel> models;
  for (const fs::path& snapshot : Children(folder_ / "snapshots")) {
    const std::string commit = snapshot.filename();
    if (!IsSha1(commit) || !IsComplete(snapshot)) continue;
    const std::vector<std::string> revisions = RevisionsOf(commit);
    const std::string suffix = "@" + (revisions.empty() ? commit : revisions[0]);
    models.push_back({.name = CommitOf("main") == commit ? id_ : id_ + suffix,
                      .folder = snapshot,
                      .bytes = BytesIn(snapshot)});
  }
  if (IsFolder(Work())) {
    models.push_back({.name = id_, .folder = folder_, .bytes = BytesIn(Work()), .complete = false});
  }
  return models;
}

bool RepositoryCache::Has(std::string_view revision) const {
  return revision.empty() ? IsFolder(folder_) : Find(revision).has_value();
}

absl::Status RepositoryCache::Remove(std::string_view revision) const {
  return Lock().Run([&] {
    if (revision.empty()) {
      std::ranges::for_each(Children(folder_ / "snapshots"), MakeIncomplete);
      fs::remove_all(folder_);
    } else if (const std::string commit = CommitOf(revision); !commit.empty()) {
      RemoveSnapshot(commit);
    }
    return absl::OkStatus();
  });
}

void RepositoryCache::RemoveSnapshot(const std::string& commit) const {
  const std::set<fs::path> blobs = LinkedBlobs(Snapshot(commit));
  for (const std::string& revision : RevisionsOf(commit)) fs::remove(folder_ / "refs" / revision);
  MakeIncomplete(Snapshot(commit));
  fs::remove_all(Snapshot(commit));
  const std::set<fs::path> kept = LinkedBlobs(folder_ / "snapshots");
  for (const fs::path& blob : blobs) {
    if (!kept.contains(blob)) fs::remove(Blob(blob.native()));
  }
  if (Children(folder_ / "snapshots").empty()) fs::remove_all(folder_);
}

CacheLock RepositoryCache::Lock() const {
  // huggingface_hub has locks of its own. If both fetch a blob, each renames the same bytes into
  // place.
  return {folder_.parent_path() / ".locks" / folder_.filename() / "parley.lock", id_,
          "HF_HUB_CACHE"};
}

void RepositoryCache::Link(std::string_view commit, std::string_view file,
                           std::string_view checksum) const {
  const fs::path link = Work() / "link";
  fs::create_directories(Snapshot(commit));
  fs::remove(link);
  fs::create_symlink(fs::path("../../blobs") / checksum, link);
  fs::rename(link, Snapshot(commit) / file);
}

absl::Status RepositoryCache::SetCommit(std::string_view revision, std::string_view commit) const {
  if (CommitOf(revision) == commit) return absl::OkStatus();
  const fs::path ref = folder_ / "refs" / revision;
  fs::create_directories(ref.parent_path());
  return WriteFileAtomically(ref, commit);
}

}  // namespace parley::hub
