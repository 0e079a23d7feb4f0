#include "speech/stream/audio_feed.h"

#include <algorithm>

#include "base/status_macros.h"

namespace parley::speech {

absl::StatusOr<AudioFeed> AudioFeed::Create(int rate, int model_rate) {
  PARLEY_ASSIGN_OR_RETURN(media::Resampler resampler, media::Resampler::Create(rate, model_rate));
  return AudioFeed(rate, std::move(resampler));
}

void AudioFeed::Begin(AudioChunk chunk, float peak) {
  chunk_ = std::move(chunk);
  position_ = 0;
  flushed_ = false;
  total_samples_ += std::ssize(chunk_.samples);
  peak_ = std::max(peak_, peak);
}

std::span<float> AudioFeed::Read(size_t count) {
  resampled_.clear();
  count = std::min(count, chunk_.samples.size() - position_);
  resampler_.Process(std::span(chunk_.samples).subspan(position_, count), resampled_);
  position_ += count;
  // In a call of its own, so that the model sees the chunk's last samples before it is flushed.
  flushed_ = count == 0 && closes();
  if (flushed_) resampler_.Flush(resampled_);
  return resampled_;
}

void AudioFeed::End(std::span<Transcript> results) {
  chunk_ = {};
  for (Transcript& result : results) {
    if (!result.final || peak_ == 0 || peak_ > 1) continue;
    result.warnings.emplace(
        result.warnings.begin(),
        "the audio is nearly silent: on the 16-bit scale, all samples lie within -1 and 1; if they "
        "are floats in that range, multiply them by 32768");
  }
}

}  // namespace parley::speech
