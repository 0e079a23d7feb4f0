#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "media/resampler.h"
#include "parley/recognizer.h"

namespace parley::speech {

// A stream's current chunk, read piece by piece at the model's rate, and the stream's clock.
class AudioFeed {
 public:
  static absl::StatusOr<AudioFeed> Create(int rate, int model_rate);

  void Begin(AudioChunk chunk, float peak);
  // Whether Read has more to give for this chunk.
  bool has_more() const { return position_ < chunk_.samples.size() || (closes() && !flushed_); }
  // Resamples up to `count` of the chunk's samples. The result lasts until the next call.
  std::span<float> Read(size_t count);
  // Whether the chunk closes the utterance, and Read has given all of that.
  bool flushed() const { return flushed_; }
  // Frees the chunk, and warns in final results if the samples seem to be on another scale.
  void End(std::span<Transcript> results);

  // What the chunk asks for. One that closes the utterance gets no partial result.
  Partial partial() const { return closes() ? Partial::kNone : chunk_.partial; }
  bool wants_lattice() const { return chunk_.lattice; }
  // The time at the end of the chunk.
  double seconds() const { return static_cast<double>(total_samples_) / rate_; }

 private:
  AudioFeed(int rate, media::Resampler resampler) : rate_(rate), resampler_(std::move(resampler)) {}

  bool closes() const { return chunk_.last || chunk_.finalize; }

  int rate_;
  media::Resampler resampler_;
  AudioChunk chunk_;
  size_t position_ = 0;
  bool flushed_ = false;
  std::vector<float> resampled_;
  int64_t total_samples_ = 0;
  float peak_ = 0;
};

}  // namespace parley::speech
