// Turns one stream's samples into frames of features.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "speech/kaldi/features/spectrum.h"

namespace parley::speech {

// The frames never depend on how the samples were cut. Not thread-safe.
class FeatureSource {
 public:
  virtual ~FeatureSource() = default;

  virtual void Accept(std::span<const float> samples) = 0;
  // No more samples will come.
  virtual void Finish() = 0;
  // Counted from the start of the stream.
  virtual int64_t FramesReady() const = 0;

  // Fills `rows` with the next frames, or adds jobs for a Spectrum to do so. The jobs are good
  // until the next call on this source.
  virtual void Take(std::span<float> rows, std::vector<FrameJob>& jobs) = 0;
};

struct Framing {
  int length = 0;  // in samples
  int shift = 0;
  // Only whole frames; otherwise frames are centred and the signal is mirrored at its ends.
  bool snip_edges = true;
};

// A source that leaves all its arithmetic to a Spectrum with rows of `dim`.
std::unique_ptr<FeatureSource> MakeFramer(Framing framing, int dim);

}  // namespace parley::speech
