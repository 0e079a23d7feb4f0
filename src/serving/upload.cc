#include "serving/upload.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace parley::serving {

Upload::~Upload() {
  if (fd_ >= 0) close(fd_);
  *total_ -= size_;
}

absl::Status Upload::Append(std::string_view bytes) {
  for (uint64_t total = *total_;;) {
    if (total + bytes.size() > max_total_) {
      return absl::UnavailableError(
          absl::StrCat("the server is full: its uploads together may have ", max_total_,
                       " bytes, which follows from --max-upload-mb; try again later"));
    }
    if (total_->compare_exchange_weak(total, total + bytes.size())) break;
  }
  size_ += bytes.size();
  if (fd_ < 0) fd_ = OpenNamelessFile();
  if (fd_ >= 0 && WriteAll(fd_, bytes)) return absl::OkStatus();
  const std::string cause = std::generic_category().message(errno);
  return absl::ResourceExhaustedError(
      absl::StrCat("the server cannot keep the upload in a temporary file: ", cause,
                   "; send a smaller file, or give the server a TMPDIR with more room"));
}

int Upload::Rewind() const {
  lseek(fd_, 0, SEEK_SET);
  return fd_;
}

}  // namespace parley::serving
