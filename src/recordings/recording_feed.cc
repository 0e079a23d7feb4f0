#include "recordings/recording_feed.h"

#include <algorithm>
#include <exception>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/cpu_time.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "media/resampler.h"

namespace parley {
namespace {

namespace fs = std::filesystem;
using media::AudioReader;

// Makes chunks shorter at very high rates, or with very many separate channels.
constexpr size_t kMaxChunkSamples = 1 << 19;

}  // namespace

bool IsStream(const Recording& recording) {
  std::error_code ignored;
  if (const auto* path = std::get_if<fs::path>(&recording.content))
    return is_other(status(*path, ignored));
  return std::holds_alternative<Recording::Descriptor>(recording.content);
}

RecordingFeed::RecordingFeed(Recording recording, const FeedOptions& options)
    : recording_(std::move(recording)), may_block_(IsStream(recording_)), options_(options) {}

void RecordingFeed::ReadAsync(Callback done) {
  auto task = [self = shared_from_this(), done = std::move(done)]() mutable {
    std::move(done)(self->Read());
  };
  if (may_block_) {
    // Detached, since a silent pipe must not keep the program from ending.
    std::thread(std::move(task)).detach();
  } else {
    WorkerPool::Shared().Post(WorkClass::kFiles, std::move(task));
  }
}

absl::StatusOr<DecodedChunk> RecordingFeed::Read() try {
  PARLEY_RETURN_IF_ERROR(recording_.status);
  const auto* audio = std::get_if<Audio>(&recording_.content);
  return audio != nullptr ? Slice(*audio) : Decode();
} catch (const std::exception& error) {
  return absl::InternalError(absl::StrCat(recording_.name, ": ", error.what()));
}

absl::StatusOr<AudioReader> RecordingFeed::Open() {
  auto& content = recording_.content;
  if (auto* bytes = std::get_if<std::string>(&content)) {
    return AudioReader::OpenBytes(std::move(*bytes), recording_.name, options_.read);
  }
  if (const auto* descriptor = std::get_if<Recording::Descriptor>(&content)) {
    return AudioReader::OpenDescriptor(descriptor->fd, recording_.name, options_.read);
  }
  return AudioReader::OpenFile(std::get<fs::path>(content), options_.read);
}

absl::StatusOr<DecodedChunk> RecordingFeed::Decode() {
  const std::chrono::nanoseconds before = ThreadCpuTime();
  if (!reader_) {
    PARLEY_ASSIGN_OR_RETURN(reader_, Open());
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

absl::StatusOr<DecodedChunk> RecordingFeed::Slice(const Audio& audio) {
  PARLEY_RETURN_IF_ERROR(CheckRange(recording_.name + ": the sample rate", audio.sample_rate,
                                    media::kMinSampleRate, media::kMaxSampleRate));
  const size_t total = audio.samples.size();
  const size_t count =
      std::min<size_t>(options_.chunk_seconds * audio.sample_rate, total - position_);
  const float* first = audio.samples.data() + position_;
  position_ += count;
  DecodedChunk chunk = {.sample_rate = audio.sample_rate, .last = position_ == total};
  chunk.tracks.emplace_back(first, first + count);
  chunk.fraction_read = chunk.last ? 1 : 1.0 * position_ / total;
  if (chunk.last) chunk.warnings = audio.warnings;
  return chunk;
}

}  // namespace parley
