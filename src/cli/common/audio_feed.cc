#include "cli/common/audio_feed.h"

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/common/timings.h"

namespace parley::cli {
namespace {

// Makes chunks shorter at very high rates, or with very many separate channels.
constexpr size_t kMaxChunkSamples = 1 << 19;

}  // namespace

void AudioFeed::ReadAsync(Callback done) {
  auto task = [self = shared_from_this(), done = std::move(done)]() mutable {
    absl::StatusOr<DecodedChunk> chunk;
    try {
      chunk = self->Read();
    } catch (const std::exception& error) {
      chunk = absl::InternalError(absl::StrCat(self->name_, ": ", error.what()));
    }
    std::move(done)(std::move(chunk));
  };
  if (may_block_) {
    // Detached, since a silent pipe must not keep the program from ending.
    std::thread(std::move(task)).detach();
  } else {
    executor_.Post(WorkClass::kFiles, std::move(task));
  }
}

absl::StatusOr<DecodedChunk> AudioFeed::Read() {
  using media::AudioReader;
  const std::chrono::nanoseconds before = ThreadCpuTime();
  if (!reader_) {
    PARLEY_ASSIGN_OR_RETURN(
        reader_, file_ == "-" ? AudioReader::OpenDescriptor(STDIN_FILENO, name_, options_.read)
                              : AudioReader::OpenFile(file_, options_.read));
  }
  DecodedChunk chunk = {.sample_rate = reader_->sample_rate()};
  const size_t tracks = options_.separate_channels ? reader_->channels() : 1;
  const size_t frames =
      std::min<size_t>(options_.chunk_seconds * chunk.sample_rate, kMaxChunkSamples / tracks);
  if (options_.separate_channels) {
    PARLEY_ASSIGN_OR_RETURN(chunk.tracks, reader_->ReadSeparate(frames));
  } else {
    PARLEY_ASSIGN_OR_RETURN(chunk.tracks.emplace_back(), reader_->ReadMixed(frames));
  }
  chunk.last = reader_->ended();
  chunk.fraction_read = reader_->fraction_read();
  if (chunk.last) chunk.warnings = reader_->warnings();
  chunk.decode_cpu_time = ThreadCpuTime() - before;
  return chunk;
}

}  // namespace parley::cli
