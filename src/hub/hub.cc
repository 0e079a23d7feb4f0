#include "hub/hub.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/cache_dir.h"
#include "base/status_macros.h"
#include "hub/download.h"
#include "hub/unpack.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPublisherUrl = "https://alphacephei.com/vosk/models";
constexpr size_t kMaxNameLength = 128;
constexpr uint64_t kMaxArchiveBytes = uint64_t{16} << 30;

// Such a name is safe as a file name and in a URL.
bool IsVoskName(std::string_view name) {
  return name.starts_with("vosk-model-") && name.size() <= kMaxNameLength &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

bool IsFolder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

uint64_t BytesIn(const fs::path& folder) {
  uint64_t total = 0;
  std::error_code error;  // another process may be changing the folder
  for (fs::recursive_directory_iterator it(folder, error), end; it != end; it.increment(error)) {
    const uint64_t size = it->file_size(error);
    if (!error) total += size;
  }
  return total;
}

// Runs `change` while no other thread or process changes this model. Lock files are never removed,
// because a process that waits on a removed one would exclude nobody.
absl::Status WithLock(const fs::path& downloads, const std::string& name,
                      absl::FunctionRef<absl::Status()> when_busy,
                      absl::FunctionRef<absl::Status()> change) try {
  fs::create_directories(downloads / "locks");
  const fs::path lock = downloads / "locks" / name;
  const int fd = open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot write " + lock.string());
  const absl::Cleanup unlock = [fd] { close(fd); };
  if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) PARLEY_RETURN_IF_ERROR(when_busy());
    while (flock(fd, LOCK_EX) != 0) {
      if (errno != EINTR) return absl::ErrnoToStatus(errno, "cannot lock " + lock.string());
    }
  }
  return change();
} catch (const fs::filesystem_error& error) {
  return absl::ErrnoToStatus(
      error.code().value(),
      absl::StrCat("cannot write ", error.path1().string(), " (PARLEY_CACHE moves the cache)"));
}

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
  if (fd < 0 || syncfs(fd) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write " + folder.string());
  }
  return absl::OkStatus();
}

}  // namespace

Hub Hub::FromEnvironment() {
  const char* mirror = std::getenv("PARLEY_VOSK_URL");
  return {CacheDir(), mirror != nullptr && *mirror != '\0' ? mirror : kPublisherUrl};
}

Hub::Hub(const fs::path& cache_dir, std::string vosk_url)
    : models_(cache_dir / "models" / "v1"),
      downloads_(cache_dir / "downloads" / "v1"),
      vosk_url_(std::move(vosk_url)) {
  if (!vosk_url_.ends_with('/')) vosk_url_ += '/';
}

absl::StatusOr<fs::path> Hub::Resolve(std::string_view source, const Observer& observer) const {
  if (IsFolder(source)) return fs::path(source);
  if (std::error_code unreadable; fs::exists(source, unreadable)) {
    return absl::InvalidArgumentError(
        absl::StrCat(source, " is a file, but a model is a folder; unpack it if it is an archive"));
  }
  if (!IsVoskName(source)) {
    return absl::NotFoundError(absl::StrCat(
        "the model \"", source,
        "\" is neither a folder nor a published name such as vosk-model-small-en-us-0.15"));
  }
  const std::string name(source);
  fs::path folder = models_ / name;
  if (IsFolder(folder)) return folder;
  PARLEY_RETURN_IF_ERROR(WithLock(
      downloads_, name,
      [&] {
        observer.on_step("waiting for another process that is downloading " + name);
        return absl::OkStatus();
      },
      [&] { return IsFolder(folder) ? absl::OkStatus() : Install(name, observer); }));
  return folder;
}

absl::Status Hub::Install(const std::string& name, const Observer& observer) const {
  const fs::path work = downloads_ / name;
  const fs::path archive = work / "archive";
  const fs::path unpacked = work / "unpacked";
  fs::create_directories(work);
  fs::create_directories(models_);
  fs::remove_all(unpacked);

  observer.on_step("downloading " + name);
  absl::Status status = Download(vosk_url_ + name + ".zip", archive, kMaxArchiveBytes, observer);
  if (!status.ok()) {
    if (!fs::exists(archive) || fs::is_empty(archive)) fs::remove_all(work);
    return {status.code(), absl::StrCat("cannot download ", name, ": ", status.message())};
  }

  observer.on_step("unpacking " + name);
  status = Unpack(archive, unpacked);
  if (!status.ok()) {
    // A bad archive must be fetched anew, but a good one need not be when the disk was full.
    fs::remove_all(absl::IsInvalidArgument(status) ? work : unpacked);
    return {status.code(), absl::StrCat("cannot unpack ", name, ": ", status.message())};
  }
  PARLEY_RETURN_IF_ERROR(FlushToDisk(unpacked));
  fs::rename(ModelRoot(unpacked), models_ / name);
  fs::remove_all(work);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<CachedModel>> Hub::List() const {
  std::map<std::string, CachedModel> by_name;
  for (const fs::path& parent : {models_, downloads_}) {
    std::error_code error;
    for (fs::directory_iterator it(parent, error), end; it != end; it.increment(error)) {
      const std::string name = it->path().filename();
      if (!IsVoskName(name)) continue;
      by_name.emplace(name, CachedModel{.name = name,
                                        .folder = it->path(),
                                        .bytes = BytesIn(it->path()),
                                        .complete = parent == models_});
    }
    if (error && error != std::errc::no_such_file_or_directory) {
      return absl::ErrnoToStatus(error.value(), "cannot read " + parent.string());
    }
  }
  std::vector<CachedModel> models;
  models.reserve(by_name.size());
  for (auto& [name, model] : by_name) models.push_back(std::move(model));
  return models;
}

absl::Status Hub::Remove(std::string_view name) const {
  const fs::path folder = models_ / name;
  const fs::path work = downloads_ / name;
  if (!IsVoskName(name) || (!IsFolder(folder) && !IsFolder(work))) {
    return absl::NotFoundError(
        absl::StrCat("the cache has no model \"", name, "\"; `parley models` lists what it has"));
  }
  return WithLock(
      downloads_, std::string(name),
      [&] {
        return absl::FailedPreconditionError(
            absl::StrCat("another process is downloading ", name, "; stop it first"));
      },
      [&] {
        fs::remove_all(work);
        // Moved aside first, so that an interrupted removal leaves no half of a model.
        if (IsFolder(folder)) {
          fs::create_directories(work);
          fs::rename(folder, work / "unpacked");
          fs::remove_all(work);
        }
        return absl::OkStatus();
      });
}

}  // namespace parley::hub
