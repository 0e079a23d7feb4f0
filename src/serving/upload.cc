#include "serving/upload.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/memory_budget.h"
#include "base/status_macros.h"

namespace parley::serving {
namespace {

absl::Status CannotKeep() {
  const std::string cause = std::generic_category().message(errno);
  return absl::ResourceExhaustedError(
      absl::StrCat("the server cannot keep the upload in a temporary file: ", cause,
                   "; send a smaller file, or give the server a TMPDIR with more room"));
}

}  // namespace

Upload::~Upload() {
  if (fd_ >= 0) close(fd_);
  *total_ -= size_;
  if (in_memory_) MemoryBudget::Shared().AddExternal(-static_cast<int64_t>(size_));
}

absl::Status Upload::Append(std::string_view bytes) {
  if (fd_ < 0) {
    fd_ = OpenTempFile();
    if (fd_ < 0) return CannotKeep();
    struct statfs system{};
    in_memory_ = fstatfs(fd_, &system) == 0 && system.f_type == TMPFS_MAGIC;
  }
  if (in_memory_) PARLEY_RETURN_IF_ERROR(MemoryBudget::Shared().Admit(bytes.size()));
  for (uint64_t total = *total_;;) {
    if (total + bytes.size() > max_total_) {
      return absl::UnavailableError(
          absl::StrCat("the server is full: its uploads together may have ", max_total_,
                       " bytes, which follows from --max-upload-mb; try again later"));
    }
    if (total_->compare_exchange_weak(total, total + bytes.size())) break;
  }
  size_ += bytes.size();
  if (in_memory_) MemoryBudget::Shared().AddExternal(std::ssize(bytes));
  return WriteAll(fd_, bytes) ? absl::OkStatus() : CannotKeep();
}

absl::Status Upload::ReadAll(void* bytes) const {
  return std::cmp_equal(pread(fd_, bytes, size_, 0), size_) ? absl::OkStatus() : CannotKeep();
}

int Upload::Rewind() const {
  lseek(fd_, 0, SEEK_SET);
  return fd_;
}

}  // namespace parley::serving
