#include "cli/common/sound_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "cli/commands.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<media::OutputFormat> FormatOf(const std::string& output) {
  const std::string extension = fs::path(output).extension().string();
  const auto format = media::OutputFormat::Named(extension.empty() ? "wav" : extension.substr(1));
  if (!format.ok()) return WrongUse(absl::StrCat("--output: ", format.status().message()));
  return *format;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SoundFile>> SoundFile::Open(const std::string& output) {
  PARLEY_ASSIGN_OR_RETURN(const media::OutputFormat format, FormatOf(output));
  const bool is_standard = output.empty() || output == "-";
  auto file = std::make_unique<SoundFile>(is_standard ? "the sound" : output, format);
  std::error_code ignored;
  const fs::file_status kind = fs::symlink_status(output, ignored);
  if (is_standard) {
    if (isatty(STDOUT_FILENO) != 0) {
      return WrongUse(
          "the sound needs a place: add `--output speech.wav`, or `| aplay` to hear it");
    }
    file->fd_ = STDOUT_FILENO;
  } else if (exists(kind) && !is_regular_file(kind)) {  // a pipe, a device or a link must stay one
    file->fd_ = open(output.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    file->owns_fd_ = file->fd_ >= 0;
  } else {
    file->fd_ = file->pending_.emplace(output).fd();
  }
  if (file->fd_ < 0) return file->Unwritable();
  return file;
}

SoundFile::~SoundFile() {
  writer_.reset();
  if (owns_fd_) close(fd_);
}

absl::Status SoundFile::Begin(int sample_rate) {
  media::AudioWriter::Output output{[this](std::string_view bytes) {
    return WriteAll(fd_, bytes) ? absl::OkStatus() : Unwritable();
  }};
  if (fd_ != STDOUT_FILENO && lseek(fd_, 0, SEEK_CUR) == 0) {
    output.seek = [this](int64_t offset) { return lseek(fd_, offset, SEEK_SET) >= 0; };
  }
  PARLEY_ASSIGN_OR_RETURN(writer_, media::AudioWriter::Open(format_, sample_rate, output));
  return absl::OkStatus();
}

absl::Status SoundFile::Finish() {
  PARLEY_RETURN_IF_ERROR(writer_->Write({}, true));
  return !pending_ || pending_->Publish() ? absl::OkStatus() : Unwritable();
}

absl::Status SoundFile::Unwritable() const {
  return absl::ErrnoToStatus(errno, "cannot write " + name_);
}

}  // namespace parley::cli
