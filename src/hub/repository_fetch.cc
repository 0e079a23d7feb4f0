#include "hub/repository_fetch.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "hub/cache_files.h"
#include "hub/checksums.h"
#include "hub/repository_cache.h"
#include "hub/repository_client.h"
#include "hub/source_hints.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

class Fetcher {
 public:
  Fetcher(const HuggingFace& hub, const std::string& id, const Support& support,
          const Observer& observer)
      : support_(support), observer_(observer), cache_(hub.cache, id), client_(hub, id, observer) {}

  const RepositoryCache& cache() const { return cache_; }

  std::optional<fs::path> FindDamage(const fs::path& snapshot) {
    for (fs::path& file : RepositoryCache::FilesOf(snapshot)) {
      if (!IsIntact(file)) return std::move(file);
    }
    return std::nullopt;
  }

  absl::StatusOr<fs::path> Update(const std::string& revision, bool cached) {
    PARLEY_ASSIGN_OR_RETURN(listing_, client_.List(revision, cached));
    PARLEY_ASSIGN_OR_RETURN(const std::vector<std::string> files, WantedFiles());
    fs::path snapshot = cache_.Snapshot(listing_.commit);
    // Without the lock, so that a cache may be read-only.
    if (cached && cache_.Find(revision) == snapshot &&
        std::ranges::all_of(files, [&](const std::string& file) { return Has(file); })) {
      return snapshot;
    }
    PARLEY_RETURN_IF_ERROR(cache_.Lock().Run([&] { return Install(revision, files); }, &observer_));
    return snapshot;
  }

 private:
  bool Listed(std::string_view file) const { return std::ranges::count(listing_.files, file) > 0; }
  bool Has(std::string_view file) { return IsIntact(cache_.Snapshot(listing_.commit) / file); }

  bool IsIntact(const fs::path& file) {
    std::error_code no_link;
    const std::string hash = fs::read_symlink(file, no_link).filename();
    // A plain file instead of a link has no hash to check.
    if (!IsSha1(hash) && !IsSha256(hash)) return IsFile(file);
    return IsFile(file) && HasBlob(hash);
  }

  bool HasBlob(const std::string& hash) {
    if (intact_.contains(hash)) return true;
    if (!IsIntactBlob(cache_.Blob(hash))) return false;
    intact_.insert(hash);
    return true;
  }

  static absl::Status Lacks(std::string_view file) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it has no ", file, "; choose a repository for transformers, with safetensors weights"));
  }

  // All but the shards. The weights or their index come last.
  absl::StatusOr<std::vector<std::string>> WantedFiles() const {
    if (!Listed(kWeights) && !Listed(kShardIndex)) {
      return listing_.has_gguf ? RefuseGguf("it", listing_.base_model) : Lacks(kWeights);
    }
    std::vector<std::string> files;
    for (const std::string_view file :
         RequiredFiles([&](std::string_view name) { return Listed(name); })) {
      if (!Listed(file)) return Lacks(file);
      files.emplace_back(file);
    }
    for (const std::string_view file : kOptionalFiles) {
      if (Listed(file)) files.emplace_back(file);
    }
    files.emplace_back(Listed(kWeights) ? kWeights : kShardIndex);
    return files;
  }

  absl::Status Install(const std::string& revision, std::vector<std::string> files) {
    const bool resuming = IsFolder(cache_.Work());
    cache_.StartWork();
    const std::string weights = files.back();
    files.pop_back();
    absl::Status status;
    for (const std::string& file : files) {
      if (status.ok()) status = Stage(file);
    }
    if (status.ok()) status = Judge();
    // Until the weights have begun, there is nothing worth continuing.
    if (!status.ok() && !resuming) cache_.DiscardWork();
    PARLEY_RETURN_IF_ERROR(status);
    PARLEY_RETURN_IF_ERROR(Stage(weights));
    if (weights == kShardIndex) {
      PARLEY_ASSIGN_OR_RETURN(const std::set<std::string> shards,
                              ShardsToFetch(cache_.Staged(listing_.commit) / kShardIndex));
      for (const std::string& shard : shards) {
        if (!Listed(shard)) return Lacks(shard);
      }
      for (const std::string& shard : shards) PARLEY_RETURN_IF_ERROR(Stage(shard));
    }
    return cache_.Publish(revision, listing_.commit);
  }

  absl::Status Judge() const {
    const fs::path folder = cache_.Staged(listing_.commit);
    // An interrupted run may have left these links. Their blobs are found again.
    fs::remove(folder / kShardIndex);
    fs::remove(folder / kWeights);
    const absl::Status status = support_.check(folder);
    // The user knows nothing of this folder.
    return {status.code(), absl::StrReplaceAll(status.message(), {{folder.string() + "/", ""},
                                                                  {folder.string(), "it"}})};
  }

  absl::Status Stage(const std::string& name) {
    if (Has(name)) {
      cache_.Stage(listing_.commit, name);
      return absl::OkStatus();
    }
    PARLEY_ASSIGN_OR_RETURN(const RemoteFile file, client_.Describe(listing_.commit, name));
    // First, so that an interruption leaves no blob that nothing links to.
    cache_.Stage(listing_.commit, name, file.checksum);
    if (HasBlob(file.checksum)) return absl::OkStatus();
    const fs::path part = cache_.Work() / file.checksum;
    PARLEY_RETURN_IF_ERROR(client_.Fetch(file, part));
    const fs::path blob = cache_.Blob(file.checksum);
    if (IsFile(blob)) SetAside(blob, name, observer_);
    fs::rename(part, blob);
    RecordBlob(blob);
    return absl::OkStatus();
  }

  const Support& support_;
  const Observer& observer_;
  const RepositoryCache cache_;
  const RepositoryClient client_;
  Listing listing_;
  std::set<std::string> intact_;  // the blobs that have been checked
};

}  // namespace

absl::StatusOr<fs::path> FetchRepository(const HuggingFace& hub, const RepositoryName& name,
                                         const Support& support, const Observer& observer) {
  const std::string revision = name.revision.empty() ? "main" : name.revision;
  const std::string shown = name.revision.empty() ? name.id : name.id + "@" + revision;
  Fetcher fetcher(hub, name.id, support, observer);
  std::optional<fs::path> cached = fetcher.cache().Find(revision);
  const std::optional<fs::path> damaged = cached ? fetcher.FindDamage(*cached) : std::nullopt;
  if (damaged) cached.reset();
  if (hub.offline) {
    if (cached) return *cached;
    return WithDamage(absl::NotFoundError(absl::StrCat(
                          shown, " is neither a folder nor complete in ", hub.cache.string(),
                          "; unset HF_HUB_OFFLINE to download it")),
                      damaged);
  }
  if (damaged) observer.on_step(damaged->string() + " is damaged, so it is downloaded again");
  if (!std::ranges::all_of(hub.token, absl::ascii_isgraph)) {
    return Invalid("the token in ", hub.token_source,
                   " has a space or a special character; correct it");
  }
  const absl::StatusOr<fs::path> updated = fetcher.Update(revision, cached.has_value());
  if (updated.ok()) return *updated;
  const std::string_view why = updated.status().message();
  if (!cached) {
    return WithDamage({updated.status().code(), absl::StrCat("cannot download ", shown, ": ", why)},
                      damaged);
  }
  observer.on_step(absl::StrCat("using the cached ", shown, ", which cannot be updated: ", why));
  return *cached;
}

}  // namespace parley::hub
