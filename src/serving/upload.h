#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace parley::serving {

// The bytes that a server's uploads have on the disk together.
using UploadedBytes = std::atomic<uint64_t>;

// A client's recording, in a nameless file in TMPDIR. A front end fills it, a speech model reads
// it, and its last holder deletes it. All three block on the disk. Not thread-safe.
class Upload {
 public:
  // As many uploads of the largest size may lie on the disk together.
  static constexpr uint64_t kLargestAtOnce = 4;

  Upload(std::shared_ptr<UploadedBytes> total, uint64_t max_total)
      : total_(std::move(total)), max_total_(max_total) {}
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  // UNAVAILABLE past `max_total` or the memory budget, and RESOURCE_EXHAUSTED if the disk does not
  // take the bytes.
  absl::Status Append(std::string_view bytes);
  uint64_t size() const { return size_; }

  // The file's descriptor, set to its start. The upload must not be empty.
  int Rewind() const;
  // `bytes` must have room for size() of them.
  absl::Status ReadAll(void* bytes) const;

  // The model sets these two before its final response. Transcripts need not reach to the end.
  double seconds() const { return seconds_; }
  int channels() const { return channels_; }
  void Describe(double seconds, int channels) {
    seconds_ = seconds;
    channels_ = channels;
  }

 private:
  const std::shared_ptr<UploadedBytes> total_;
  const uint64_t max_total_;
  int fd_ = -1;
  bool in_memory_ = false;  // TMPDIR is a tmpfs
  uint64_t size_ = 0;
  double seconds_ = 0;
  int channels_ = 0;
};

}  // namespace parley::serving
