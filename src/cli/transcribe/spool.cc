#include "cli/transcribe/spool.h"

#include <unistd.h>

#include <cerrno>

#include "base/status_macros.h"

namespace parley::cli {
namespace {

absl::Status Failed() {
  return absl::ErrnoToStatus(errno, "cannot keep the results in a temporary file in TMPDIR");
}

}  // namespace

SpoolFile::~SpoolFile() {
  if (fd_ >= 0) close(fd_);
}

absl::StatusOr<int64_t> SpoolFile::Store(std::string_view block) {
  if (fd_ < 0) fd_ = OpenTempFile();
  if (fd_ < 0) return Failed();
  if (free_.empty()) {
    free_.push_back(size_);
    size_ += kBlockBytes;
  }
  const int64_t offset = free_.back();
  if (lseek(fd_, offset, SEEK_SET) < 0 || !WriteAll(fd_, block)) return Failed();
  free_.pop_back();
  return offset;
}

absl::StatusOr<std::string> SpoolFile::Load(int64_t offset) const {
  std::string block(kBlockBytes, '\0');
  if (pread(fd_, block.data(), block.size(), offset) != std::ssize(block)) return Failed();
  return block;
}

void Spool::Append(std::string_view bytes) {
  if (!status_.ok()) return;
  tail_ += bytes;
  std::string_view rest = tail_;
  for (; rest.size() >= SpoolFile::kBlockBytes; rest.remove_prefix(SpoolFile::kBlockBytes)) {
    const absl::StatusOr<int64_t> offset = file_.Store(rest.substr(0, SpoolFile::kBlockBytes));
    status_ = offset.status();
    if (!offset.ok()) return;
    blocks_.push_back(*offset);
  }
  if (rest.size() < tail_.size()) tail_ = std::string(rest);
}

void Spool::AppendItem(std::string_view separator, std::string_view bytes) {
  if (!blocks_.empty() || !tail_.empty()) Append(separator);
  Append(bytes);
}

absl::Status Spool::Drain(ByteSink sink) {
  PARLEY_RETURN_IF_ERROR(status_);
  for (const int64_t offset : blocks_) {
    PARLEY_ASSIGN_OR_RETURN(const std::string block, file_.Load(offset));
    PARLEY_RETURN_IF_ERROR(sink(block));
  }
  PARLEY_RETURN_IF_ERROR(sink(tail_));
  Clear();
  return absl::OkStatus();
}

void Spool::Clear() {
  for (const int64_t offset : blocks_) file_.Release(offset);
  blocks_.clear();
  tail_.clear();
}

}  // namespace parley::cli
