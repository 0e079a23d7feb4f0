#include "hub/hub.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/cache_dir.h"
#include "base/status_macros.h"
#include "hub/cache_files.h"
#include "hub/checksums.h"
#include "hub/download.h"
#include "hub/environment.h"
#include "hub/repository.h"
#include "hub/repository_cache.h"
#include "hub/repository_fetch.h"
#include "hub/source_hints.h"
#include "hub/unpack.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPublisherUrl = "https://alphacephei.com/vosk/models";
constexpr size_t kMaxVoskNameLength = 128;
constexpr uint64_t kMaxArchiveBytes = uint64_t{16} << 30;

// Published archives wrap the model in one folder; those made on a Mac add another.
fs::path ModelRoot(const fs::path& unpacked) {
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(unpacked)) {
    if (entry.path().filename() != "__MACOSX") entries.push_back(entry.path());
  }
  return entries.size() == 1 && IsFolder(entries[0]) ? entries[0] : unpacked;
}

// Without this, a power cut could leave a finished folder of empty files.
absl::Status FlushToDisk(const fs::path& folder) {
  const int fd = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  const absl::Cleanup close_folder = [fd] { close(fd); };
  return fd >= 0 && syncfs(fd) == 0 ? absl::OkStatus() : CannotWrite(errno, folder);
}

// Holds finished Vosk models only.
fs::path ModelsFolder() { return CacheDir() / "models" / "v1"; }
fs::path DownloadsFolder() { return CacheDir() / "downloads" / "v1"; }

// A published Vosk model's places in the cache.
struct VoskModel {
  absl::StatusOr<fs::path> Fetch(const Observer& observer) const;
  // These two need the lock.
  absl::Status Install(const Observer& observer) const;
  absl::Status Remove() const;

  std::string name;
  fs::path folder = ModelsFolder() / name;
  fs::path work = DownloadsFolder() / name;
  CacheLock lock{DownloadsFolder() / "locks" / name, name, "PARLEY_CACHE"};
};

absl::StatusOr<fs::path> VoskModel::Fetch(const Observer& observer) const {
  std::optional<fs::path> damaged;
  const auto is_intact = [&] {
    if (!IsFolder(folder)) return false;
    damaged = FindModelDamage(name, folder);
    return !damaged;
  };
  if (is_intact()) {
    // The work folder is left by a killed process, unless a live one holds the lock.
    const auto tidy = [&] {
      fs::remove_all(work);
      return absl::OkStatus();
    };
    if (IsFolder(work)) lock.Run(tidy).IgnoreError();
    return folder;
  }
  if (damaged) observer.on_step(damaged->string() + " is damaged, so it is downloaded again");
  const absl::Status status =
      lock.Run([&] { return is_intact() ? absl::OkStatus() : Install(observer); }, &observer);
  if (status.ok()) return folder;
  return WithDamage(status, damaged);
}

absl::Status VoskModel::Install(const Observer& observer) const {
  const fs::path archive = work / "archive";
  const fs::path unpacked = work / "unpacked";
  fs::create_directories(work);
  fs::create_directories(ModelsFolder());
  fs::remove_all(unpacked);
  const bool resuming = IsFile(archive);

  std::string url = Variable("PARLEY_VOSK_URL", kPublisherUrl);
  if (!url.ends_with('/')) url += '/';
  observer.on_step("downloading " + name);
  absl::Status status = Download({.url = url + name + ".zip",
                                  .max_bytes = kMaxArchiveBytes,
                                  .mirror_variable = "PARLEY_VOSK_URL"},
                                 archive, observer);
  if (!status.ok()) {
    if (!fs::exists(archive) || fs::is_empty(archive)) fs::remove_all(work);
    return {status.code(), absl::StrCat("cannot download ", name, ": ", status.message())};
  }

  observer.on_step("unpacking " + name);
  status = Unpack(archive, unpacked);
  if (!status.ok()) {
    // A bad archive must be fetched anew, but a good one need not be when the disk was full.
    fs::remove_all(absl::IsInvalidArgument(status) ? work : unpacked);
    // What was kept from an earlier run may have been damaged since.
    if (absl::IsInvalidArgument(status) && resuming) return Install(observer);
    return {status.code(), absl::StrCat("cannot unpack ", name, ": ", status.message())};
  }
  PARLEY_RETURN_IF_ERROR(FlushToDisk(unpacked));
  const fs::path model = ModelRoot(unpacked);
  if (fs::exists(folder)) SetAside(folder, name, observer);
  PARLEY_RETURN_IF_ERROR(RecordModel(name, model));
  fs::rename(model, folder);
  fs::remove_all(work);
  return absl::OkStatus();
}

absl::Status VoskModel::Remove() const {
  fs::remove_all(work);
  // Moved aside first, so that an interrupted removal leaves no half of a model.
  if (IsFolder(folder)) {
    fs::create_directories(work);
    fs::rename(folder, work / "unpacked");
    fs::remove_all(work);
  }
  ForgetModel(name);
  return absl::OkStatus();
}

}  // namespace

bool IsVoskName(std::string_view name) {
  return name.starts_with(kVoskPrefix) && name.size() <= kMaxVoskNameLength && IsPlainName(name) &&
         !name.ends_with(".zip");
}

bool IsVoiceName(std::string_view name) {
  const auto repository = RepositoryName::Parse(name);
  return repository && !repository->voice.empty();
}

absl::StatusOr<fs::path> Resolve(std::string_view source, const Support& support,
                                 const Observer& observer) {
  if (IsFolder(source)) {
    if (HoldsOnlyGguf(source)) return RefuseGguf(source);
    return fs::path(source);
  }
  if (std::error_code unreadable; fs::exists(source, unreadable)) return RefuseFile(source);
  if (const auto repository = RepositoryName::Parse(source)) {
    return FetchRepository(HuggingFace::Read(), *repository, support, observer);
  }
  if (IsVoskName(source)) return VoskModel{std::string(source)}.Fetch(observer);
  return RefuseName(source, ListCached(support).value_or(std::vector<CachedModel>()));
}

absl::StatusOr<std::vector<CachedModel>> ListCached(const Support& support) {
  std::map<std::string, CachedModel> by_name;
  for (const fs::path& parent : {ModelsFolder(), DownloadsFolder()}) {
    std::error_code error;
    for (fs::directory_iterator it(parent, error), end; it != end; it.increment(error)) {
      const std::string name = it->path().filename();
      if (!IsVoskName(name)) continue;
      by_name.emplace(name, CachedModel{.name = name,
                                        .folder = it->path(),
                                        .bytes = BytesIn(it->path()),
                                        .complete = parent == ModelsFolder()});
    }
    if (error && error != std::errc::no_such_file_or_directory) {
      return absl::ErrnoToStatus(error.value(), "cannot read " + parent.string());
    }
  }
  for (const CachedModel& model : RepositoryCache::List(HuggingFace::Read().cache, support)) {
    by_name.emplace(model.name, model);
  }
  std::vector<CachedModel> models;
  models.reserve(by_name.size());
  for (auto& [name, model] : by_name) models.push_back(std::move(model));
  return models;
}

absl::Status RemoveCached(std::string_view name, const Support& support) {
  if (const auto repository = RepositoryName::Parse(name)) {
    const RepositoryCache cache(HuggingFace::Read().cache, repository->id);
    if (!cache.FindVoice(repository->revision, repository->voice).empty()) {
      return cache.RemoveVoice(repository->revision, repository->voice);
    }
    if (repository->voice.empty() && cache.Lists(repository->revision, support))
      return cache.Remove(repository->revision, support);
  }
  const VoskModel model{std::string(name)};
  if (IsVoskName(name) && (IsFolder(model.folder) || IsFolder(model.work))) {
    return model.lock.Run([&] { return model.Remove(); });
  }
  PARLEY_ASSIGN_OR_RETURN(const std::vector<CachedModel> cached, ListCached(support));
  const std::string hint = SuggestCached(name, cached);
  return absl::NotFoundError(
      absl::StrCat("the cache has no model \"", name, "\"",
                   hint.empty() ? "; `parley models` lists what it has" : hint));
}

}  // namespace parley::hub
