#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "media/audio_reader.h"
#include "parley/audio.h"

namespace parley {

struct FeedOptions {
  double chunk_seconds = 4;
  bool separate_channels = false;
  ReadOptions read;
};

struct DecodedChunk {
  int sample_rate = 0;
  // The samples of each channel, or only their mix.
  std::vector<std::vector<float>> tracks;
  bool last = false;
  double fraction_read = 0;
  std::chrono::nanoseconds decode_cpu_time{0};
  std::vector<std::string> warnings;
};

// Whether it is a pipe or a device, which may block and can be read only once.
bool IsStream(const Recording& recording);

// Opens a recording and decodes it in chunks. One read at a time. An error names the recording.
class RecordingFeed : public std::enable_shared_from_this<RecordingFeed> {
 public:
  using Callback = absl::AnyInvocable<void(absl::StatusOr<DecodedChunk>) &&>;

  RecordingFeed(Recording recording, const FeedOptions& options);

  absl::StatusOr<DecodedChunk> Read();
  // Reads a file on the workers, and a pipe on a thread of its own, which may block.
  void ReadAsync(Callback done);

 private:
  absl::StatusOr<media::AudioReader> Open();
  absl::StatusOr<DecodedChunk> Decode();
  absl::StatusOr<DecodedChunk> Slice(const Audio& audio);

  Recording recording_;
  const bool may_block_;
  const FeedOptions options_;
  std::optional<media::AudioReader> reader_;
  size_t position_ = 0;  // among samples that were given as such
};

}  // namespace parley
