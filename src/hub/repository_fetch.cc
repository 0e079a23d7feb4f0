#include "hub/repository_fetch.h"

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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

constexpr size_t kVoicesInError = 30;

class Fetcher {
 public:
  Fetcher(const HuggingFace& hub, const RepositoryName& name, const Support& support,
          const Observer& observer)
      : name_(name),
        support_(support),
        observer_(observer),
        cache_(hub.cache, name.id),
        client_(hub, name.id, observer) {}

  // The cached snapshot, or the cached voice's file.
  std::optional<fs::path> Find(const std::string& revision) const {
    if (name_.voice.empty()) return cache_.Find(revision);
    const std::vector<fs::path> files = cache_.FindVoice(name_.revision, name_.voice);
    return files.empty() ? std::nullopt : std::optional(files[0]);
  }

  std::optional<fs::path> FindDamage(const fs::path& found) {
    std::vector<fs::path> files = {found, found.native() + ".json"};
    if (name_.voice.empty()) files = RepositoryCache::FilesOf(found);
    for (fs::path& file : files) {
      if (!IsIntact(file)) return std::move(file);
    }
    return std::nullopt;
  }

  absl::StatusOr<fs::path> Update(const std::string& revision, bool cached) {
    PARLEY_ASSIGN_OR_RETURN(listing_, client_.List(revision, cached));
    PARLEY_ASSIGN_OR_RETURN(const std::vector<std::string> files, WantedFiles());
    fs::path snapshot = cache_.Snapshot(listing_.commit);
    if (!name_.voice.empty()) snapshot /= files.back();
    // Without the lock, so that a cache may be read-only.
    if (cached && Find(revision) == snapshot &&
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
    if (!name_.voice.empty() || (!listing_.voices.empty() && !Listed(kConfigFile))) {
      return VoiceFiles();
    }
    const bool encoder = IsEncoder([&](std::string_view name) { return Listed(name); });
    if (!encoder && !Listed(kWeights) && !Listed(kShardIndex)) {
      return listing_.has_gguf ? RefuseGguf("it", listing_.base_model) : Lacks(kWeights);
    }
    std::vector<std::string> files;
    for (const std::string_view file :
         RequiredFiles([&](std::string_view name) { return Listed(name); })) {
      if (!Listed(file)) return Lacks(file);
      files.emplace_back(file);
    }
    using Names = std::span<const std::string_view>;
    for (const std::string_view file : encoder ? Names(kEncoderFiles) : Names(kOptionalFiles)) {
      if (Listed(file)) files.emplace_back(file);
    }
    if (!encoder) files.emplace_back(Listed(kWeights) ? kWeights : kShardIndex);
    return files;
  }

  absl::StatusOr<std::vector<std::string>> VoiceFiles() const {
    // Such as "en_US". The error lists the voices of the same language, or else a few others.
    const std::string language = name_.voice.substr(0, name_.voice.find('-'));
    std::vector<std::string> others;
    for (const std::string& file : listing_.voices) {
      others.push_back(fs::path(file).stem());
      if (others.back() == name_.voice) return std::vector{file + ".json", file};
    }
    if (others.empty())
      return absl::NotFoundError("it has no Piper voice, so leave out the colon and what follows");
    const auto rest = std::ranges::stable_partition(
        others, [&](const std::string& other) { return other.starts_with(language); });
    if (rest.size() < others.size()) others.erase(rest.begin(), rest.end());
    others.resize(std::min(others.size(), kVoicesInError));
    return absl::NotFoundError(
        absl::StrCat(name_.voice.empty() ? "it holds voices" : "it has no such voice",
                     "; name one as ", name_.id, ":VOICE, such as ", absl::StrJoin(others, ", ")));
  }

  absl::Status Install(const std::string& revision, std::vector<std::string> files) {
    const bool resuming = IsFolder(cache_.Work());
    cache_.StartWork();
    const std::string weights = files.back();
    files.pop_back();
    const bool has_data = std::erase(files, kEncoderData) > 0;
    fs::create_directories((cache_.Staged(listing_.commit) / weights).parent_path());
    absl::Status status;
    for (const std::string& file : files) {
      if (status.ok()) status = Stage(file);
    }
    if (status.ok()) status = Judge(weights);
    // Until the weights have begun, there is nothing worth continuing.
    if (!status.ok() && !resuming) cache_.DiscardWork();
    PARLEY_RETURN_IF_ERROR(status);
    PARLEY_RETURN_IF_ERROR(Stage(weights));
    if (has_data) PARLEY_RETURN_IF_ERROR(Stage(std::string(kEncoderData)));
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

  absl::Status Judge(const std::string& weights) const {
    const fs::path folder = cache_.Staged(listing_.commit);
    // An interrupted run may have left these links. Their blobs are found again.
    fs::remove(folder / kShardIndex);
    fs::remove(folder / kWeights);
    const absl::Status status = support_.check(name_.voice.empty() ? folder : folder / weights);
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
    if (IsFile(blob)) SetAside(blob, fs::path(name).filename().native(), observer_);
    fs::rename(part, blob);
    RecordBlob(blob);
    return absl::OkStatus();
  }

  const RepositoryName& name_;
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
  std::string shown = name.revision.empty() ? name.id : name.id + "@" + revision;
  if (!name.voice.empty()) shown += ":" + name.voice;
  Fetcher fetcher(hub, name, support, observer);
  std::optional<fs::path> cached = fetcher.Find(revision);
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
