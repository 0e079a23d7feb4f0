#include "media/byte_source.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace parley::media {
namespace {

constexpr size_t kBlockBytes = 1 << 16;

absl::Status ReadFailed() { return absl::ErrnoToStatus(errno, "cannot read it"); }

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::string bytes) : bytes_(std::move(bytes)) {}

  size_t ReadSome(int64_t offset, std::span<char> out) override {
    if (offset < 0 || offset >= std::ssize(bytes_)) return 0;
    const size_t count = bytes_.copy(out.data(), out.size(), offset);
    position_ = offset + count;
    return count;
  }
  std::optional<int64_t> size() const override { return std::ssize(bytes_); }
  double fraction_read() const override {
    return bytes_.empty() ? 0 : 1.0 * position_ / bytes_.size();
  }

 private:
  const std::string bytes_;
  size_t position_ = 0;
};

class FileSource final : public ByteSource {
 public:
  FileSource(int owned_fd, int64_t start, int64_t size)
      : fd_(owned_fd), start_(start), size_(size) {}
  ~FileSource() override { close(fd_); }

  size_t ReadSome(int64_t offset, std::span<char> out) override {
    if (offset < 0 || offset >= size_) return 0;
    const ssize_t count = TEMP_FAILURE_RETRY(pread(fd_, out.data(), out.size(), start_ + offset));
    if (count >= 0) {
      position_ = offset + count;
      return count;
    }
    status_.Update(ReadFailed());
    return 0;
  }
  std::optional<int64_t> size() const override { return size_; }
  double fraction_read() const override { return size_ > 0 ? 1.0 * position_ / size_ : 0; }

 private:
  const int fd_;
  const int64_t start_;
  const int64_t size_;
  int64_t position_ = 0;
};

class PipeSource final : public ByteSource {
 public:
  explicit PipeSource(int owned_fd) : fd_(owned_fd) {}
  ~PipeSource() override { close(fd_); }

  size_t ReadSome(int64_t offset, std::span<char> out) override {
    if (offset < window_start_) {
      status_.Update(
          absl::InvalidArgumentError("it cannot be read from a pipe; save it to a file"));
      return 0;
    }
    while (offset - window_start_ >= std::ssize(window_)) {
      if (!Extend()) return 0;
    }
    return window_.copy(out.data(), out.size(), offset - window_start_);
  }
  std::optional<int64_t> size() const override { return std::nullopt; }
  bool can_rewind() const override { return window_start_ == 0; }

 private:
  bool Extend() {
    if (std::ssize(window_) > 2 * kPipeWindow) {
      window_.erase(0, kPipeWindow);
      window_start_ += kPipeWindow;
    }
    std::array<char, kBlockBytes> block;
    while (!ended_) {
      const ssize_t count = TEMP_FAILURE_RETRY(read(fd_, block.data(), block.size()));
      if (count > 0) {
        window_.append(block.data(), count);
        return true;
      }
      if (count < 0 && errno == EAGAIN) {  // the parent process made the pipe non-blocking
        pollfd readable = {.fd = fd_, .events = POLLIN};
        poll(&readable, 1, -1);
        continue;
      }
      if (count < 0) status_.Update(ReadFailed());
      ended_ = true;
    }
    return false;
  }

  const int fd_;
  std::string window_;
  int64_t window_start_ = 0;
  bool ended_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ByteSource>> ByteSource::Open(const std::filesystem::path& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return ReadFailed();
  const absl::Cleanup close_original = [fd] { close(fd); };
  return FromDescriptor(fd);
}

absl::StatusOr<std::unique_ptr<ByteSource>> ByteSource::FromDescriptor(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return ReadFailed();
  if (S_ISDIR(info.st_mode)) return absl::InvalidArgumentError("it is a folder, not a file");
  const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return ReadFailed();
  if (!S_ISREG(info.st_mode)) return std::make_unique<PipeSource>(copy);
  const int64_t start = lseek(copy, 0, SEEK_CUR);
  return std::make_unique<FileSource>(copy, start, info.st_size - start);
}

std::unique_ptr<ByteSource> ByteSource::FromBytes(std::string bytes) {
  return std::make_unique<MemorySource>(std::move(bytes));
}

absl::StatusOr<std::unique_ptr<ByteSource>> ByteSource::Spool(ByteSource& pipe) {
  const auto failed = [] {
    return absl::ErrnoToStatus(errno, "cannot copy it from the pipe to a temporary file in TMPDIR");
  };
  const int fd = OpenTempFile();
  if (fd < 0) return failed();
  const absl::Cleanup close_original = [fd] { close(fd); };
  std::array<char, kBlockBytes> block;
  int64_t offset = 0;
  while (const size_t count = pipe.ReadSome(offset, block)) {
    const ssize_t written = TEMP_FAILURE_RETRY(pwrite(fd, block.data(), count, offset));
    if (written < 0) return failed();
    offset += written;
    if (offset > kMaxSpooledBytes) {
      return absl::ResourceExhaustedError(absl::StrCat("this format is limited to ",
                                                       kMaxSpooledBytes >> 30,
                                                       " GiB in a pipe; save it to a file"));
    }
  }
  PARLEY_RETURN_IF_ERROR(pipe.status());
  return FromDescriptor(fd);
}

std::string ByteSource::Peek(int64_t offset, size_t count) {
  std::string bytes(count, '\0');
  size_t done = 0;
  while (done < count) {
    const size_t more = ReadSome(offset + done, std::span(bytes).subspan(done));
    if (more == 0) break;
    done += more;
  }
  bytes.resize(done);
  return bytes;
}

}  // namespace parley::media
