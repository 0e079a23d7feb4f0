#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/pending_file.h"
#include "media/audio_writer.h"

namespace parley::cli {

// Where --output sends sound: a file of the format that its extension names, or with "-" WAV on
// standard output. An ordinary file gets its name only once it is finished.
class SoundFile {
 public:
  static absl::StatusOr<std::unique_ptr<SoundFile>> Open(const std::string& output);

  SoundFile(std::string name, media::OutputFormat format)
      : name_(std::move(name)), format_(format) {}
  SoundFile(const SoundFile&) = delete;
  SoundFile& operator=(const SoundFile&) = delete;
  ~SoundFile();

  const media::OutputFormat& format() const { return format_; }

  absl::Status Begin(int sample_rate);
  absl::Status Write(std::span<const float> samples) { return writer_->Write(samples, false); }
  absl::Status Finish();

 private:
  absl::Status Unwritable() const;

  const std::string name_;
  const media::OutputFormat format_;
  std::optional<PendingFile> pending_;
  int fd_ = -1;
  bool owns_fd_ = false;
  std::unique_ptr<media::AudioWriter> writer_;
};

}  // namespace parley::cli
