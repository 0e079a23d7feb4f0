#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "speech/kaldi/features/cmvn.h"
#include "speech/kaldi/features/feature_source.h"
#include "speech/kaldi/features/ivector_model.h"
#include "speech/kaldi/features/spectrum.h"

namespace parley::speech {

// All that lies between samples and the network. Immutable once built.
struct FeatureModel {
  int sample_rate = 0;
  Framing framing;
  int dim = 0;
  std::function<std::unique_ptr<FeatureSource>()> new_source;
  std::optional<Spectrum> spectrum;  // does the jobs of the sources, if they make any
  std::optional<CmvnOptions> cmvn;   // for the network's input
  std::optional<IvectorModel> ivectors;
};

}  // namespace parley::speech
