#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/pending_file.h"
#include "base/status_macros.h"

namespace parley {
namespace {

absl::Status Failed(std::string_view verb, const std::filesystem::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path.string()));
}

}  // namespace

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

int OpenTempFile() {
  const char* folder = std::getenv("TMPDIR");
  std::string name =
      absl::StrCat(folder != nullptr && *folder != '\0' ? folder : "/tmp", "/parley-XXXXXX");
  const int fd = mkostemp(name.data(), O_CLOEXEC);
  if (fd >= 0) unlink(name.c_str());
  return fd;
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t max_bytes) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return Failed("read", path);
  const absl::Cleanup close_file = [fd] { close(fd); };
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (true) {
    const ssize_t count = read(fd, block.data(), block.size());
    if (count == 0) return contents;
    if (count < 0 && errno != EINTR) return Failed("read", path);
    if (count > 0) contents.append(block.data(), count);
    if (contents.size() > max_bytes) {
      return Invalid(path.string(), " is larger than the limit of ", max_bytes,
                     " bytes; is it the right file?");
    }
  }
}

absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 absl::FunctionRef<absl::Status(ByteSink)> produce) {
  PendingFile file(path);
  if (file.fd() < 0) return Failed("write", path);
  PARLEY_RETURN_IF_ERROR(produce([&](std::string_view bytes) {
    return WriteAll(file.fd(), bytes) ? absl::OkStatus() : Failed("write", path);
  }));
  return file.Publish() ? absl::OkStatus() : Failed("write", path);
}

absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 std::span<const std::string_view> pieces) {
  return WriteFileAtomically(path, [&](ByteSink sink) {
    for (const std::string_view piece : pieces) PARLEY_RETURN_IF_ERROR(sink(piece));
    return absl::OkStatus();
  });
}

absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents) {
  return WriteFileAtomically(path, std::span(&contents, 1));
}

absl::StatusOr<MappedFile> MappedFile::Open(const std::filesystem::path& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return Failed("read", path);
  const absl::Cleanup close_file = [fd] { close(fd); };
  struct stat info{};
  if (fstat(fd, &info) != 0) return Failed("read", path);
  MappedFile file;
  if (info.st_size == 0) return file;
  void* address = mmap(nullptr, info.st_size, PROT_READ, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) return Failed("map", path);
  file.address_ = address;
  file.size_ = info.st_size;
  return file;
}

MappedFile::MappedFile(MappedFile&& other) noexcept { *this = std::move(other); }

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(address_, other.address_);
  std::swap(size_, other.size_);
  return *this;
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

}  // namespace parley
