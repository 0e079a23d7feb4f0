#include "base/pending_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace parley {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".parley-";

std::string HiddenName() {
  std::random_device random;
  return absl::StrCat(kPrefix, absl::Hex(random()), absl::Hex(random()));
}

bool IsHiddenName(std::string_view name) {
  return name.starts_with(kPrefix) &&
         name.find_first_not_of("0123456789abcdef", kPrefix.size()) == name.npos;
}

std::string PathOf(int fd) { return absl::StrCat("/proc/self/fd/", fd); }

// Opens an O_TMPFILE. Returns -1 unless /proc can give it a name later.
int OpenUnnamed(const fs::path& folder) {
  const int fd = open((folder / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (fd < 0 || access(PathOf(fd).c_str(), F_OK) == 0) return fd;
  close(fd);
  return -1;
}

}  // namespace

void PendingFile::RemoveAbandoned(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; it != end; it.increment(error)) {
    if (!IsHiddenName(it->path().filename().native())) continue;
    const int fd = open(it->path().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) continue;
    // An empty file is kept, since its writer may be about to lock it.
    if (lseek(fd, 0, SEEK_END) > 0 && flock(fd, LOCK_SH | LOCK_NB) == 0) unlink(it->path().c_str());
    close(fd);
  }
}

PendingFile::PendingFile(fs::path path)
    : path_(std::move(path)),
      hidden_(path_.parent_path() / HiddenName()),
      fd_(OpenUnnamed(path_.parent_path())),
      unnamed_(fd_ >= 0) {
  if (!unnamed_) fd_ = open(hidden_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (fd_ >= 0) flock(fd_, LOCK_EX | LOCK_NB);
}

PendingFile::~PendingFile() {
  if (fd_ < 0) return;
  close(fd_);
  unlink(hidden_.c_str());
}

bool PendingFile::Publish() {
  if (fsync(fd_) != 0) return false;
  // A link cannot replace a file, so even an unnamed one has the hidden name for a moment.
  if (unnamed_ &&
      linkat(AT_FDCWD, PathOf(fd_).c_str(), AT_FDCWD, hidden_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return false;
  }
  return std::rename(hidden_.c_str(), path_.c_str()) == 0;
}

}  // namespace parley
