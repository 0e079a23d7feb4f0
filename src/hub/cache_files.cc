#include "hub/cache_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/cache_dir.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

template <typename Iterator>
std::vector<fs::path> Walk(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;  // another process may be changing the folder
  for (Iterator it(folder, error), end; it != end; it.increment(error)) paths.push_back(it->path());
  std::ranges::sort(paths);
  return paths;
}

absl::Status Unwritable(int error, const fs::path& path, std::string_view cache_variable) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path.string(), " (",
                                                 cache_variable, " moves the cache)"));
}

}  // namespace

bool IsFolder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

bool IsFile(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

std::vector<fs::path> Children(const fs::path& folder) {
  return Walk<fs::directory_iterator>(folder);
}

std::vector<fs::path> Descendants(const fs::path& folder) {
  return Walk<fs::recursive_directory_iterator>(folder);
}

uint64_t BytesOf(const std::vector<fs::path>& files) {
  uint64_t total = 0;
  for (const fs::path& path : files) {
    std::error_code error;
    const uint64_t size = fs::file_size(path, error);
    if (!error) total += size;
  }
  return total;
}

uint64_t BytesIn(const fs::path& folder) { return BytesOf(Descendants(folder)); }

void SetAside(const fs::path& changed, std::string_view name, const Observer& observer) {
  const fs::path all = CacheDir() / "changed";
  fs::create_directories(all);
  int number = 1;
  while (!fs::create_directory(all / absl::StrCat(number))) ++number;
  const fs::path kept = all / absl::StrCat(number) / name;
  std::error_code other_disk;
  fs::rename(changed, kept, other_disk);
  if (other_disk) {
    fs::copy(changed, kept, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    fs::remove_all(changed);
  }
  observer.on_step(absl::StrCat("the changed copy is now ", kept.string(),
                                "; delete it unless the changes are your own"));
}

absl::Status CannotWrite(int error, const fs::path& path) {
  absl::Status status = absl::ErrnoToStatus(error, "cannot write " + path.string());
  if (error != ENOSPC && error != EDQUOT && error != EFBIG) return status;
  return absl::ResourceExhaustedError(
      absl::StrCat(status.message(), "; make room, and run the command again to continue"));
}

absl::Status CacheLock::Run(absl::FunctionRef<absl::Status()> change, const Observer* waiting) const
    try {
  fs::create_directories(file.parent_path());
  const int fd = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (fd < 0) return Unwritable(errno, file, cache_variable);
  const absl::Cleanup unlock = [fd] { close(fd); };
  if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (waiting == nullptr) {
      return absl::FailedPreconditionError(
          absl::StrCat("another process is downloading ", model, "; stop it first"));
    }
    waiting->on_step("waiting for another process that is downloading " + model);
  }
  if (TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot lock " + file.string());
  }
  return change();
} catch (const fs::filesystem_error& error) {
  return Unwritable(error.code().value(), error.path1(), cache_variable);
}

}  // namespace parley::hub
