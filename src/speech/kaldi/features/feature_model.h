#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "speech/kaldi/features/cmvn.h"
#include "speech/kaldi/features/ivector.h"
#include "speech/kaldi/features/spectrum.h"

namespace parley::speech {

// Turns one stream's samples into frames of features, which never depend on how they were cut.
class FeatureSource {
 public:
  virtual ~FeatureSource() = default;

  virtual void Accept(std::span<const float> samples) = 0;
  // No more samples will come.
  virtual void Finish() = 0;
  // Counted from the start of the stream.
  virtual int64_t FramesReady() const = 0;

  // Fills `rows` with the next frames, or lists them in `pending` for a Spectrum to fill. Those
  // entries last until the next call on this source.
  virtual void Take(std::span<float> rows, std::vector<PendingFrame>& pending) = 0;
};

struct Framing {
  int length = 0;  // in samples
  int shift = 0;
  // Only whole frames; otherwise frames are centred and the signal is mirrored at its ends.
  bool snip_edges = true;
};

// A source that leaves all its arithmetic to a Spectrum with rows of `dim`.
std::unique_ptr<FeatureSource> MakeFramer(Framing framing, int dim);

// The feature pipeline, from samples to the network's input. Immutable once built.
struct FeatureModel {
  int sample_rate = 0;
  Framing framing;
  int dim = 0;
  std::function<std::unique_ptr<FeatureSource>()> new_source;
  std::optional<Spectrum> spectrum;  // computes the sources' pending frames, if any
  std::optional<CmvnOptions> cmvn;   // for the network's input
  std::optional<IvectorModel> ivectors;
};

}  // namespace parley::speech
