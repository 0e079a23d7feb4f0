#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/executor.h"
#include "cli/common/inputs.h"
#include "media/audio_reader.h"

namespace parley::cli {

struct FeedOptions {
  double chunk_seconds = 4;
  bool separate_channels = false;
  media::ReadOptions read;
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

// Opens and decodes a recording away from the calling thread: a file on the workers, and a pipe on
// a thread of its own, which may block.
class AudioFeed : public std::enable_shared_from_this<AudioFeed> {
 public:
  using Callback = absl::AnyInvocable<void(absl::StatusOr<DecodedChunk>) &&>;

  AudioFeed(const Input& input, const FeedOptions& options, Executor& executor)
      : file_(input.file),
        name_(input.name()),
        may_block_(input.IsStream()),
        options_(options),
        executor_(executor) {}

  // One call at a time. An error names the file.
  void ReadAsync(Callback done);

 private:
  absl::StatusOr<DecodedChunk> Read();

  const std::string file_;
  const std::string name_;
  const bool may_block_;
  const FeedOptions options_;
  Executor& executor_;
  std::optional<media::AudioReader> reader_;
};

}  // namespace parley::cli
