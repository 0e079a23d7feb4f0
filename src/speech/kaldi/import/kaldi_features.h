#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "itf/online-feature-itf.h"
#include "speech/kaldi/features/feature_model.h"

namespace parley::speech {

// Kaldi's online features, side by side. `inputs` take the samples; `outputs` give the columns.
struct KaldiFeatureChain {
  std::vector<std::unique_ptr<kaldi::OnlineFeatureInterface>> owned;
  std::vector<kaldi::OnlineBaseFeature*> inputs;
  std::vector<kaldi::OnlineFeatureInterface*> outputs;
};

// The chains must have no randomness of their own: the source adds a repeatable dither.
std::unique_ptr<FeatureSource> MakeKaldiFeatureSource(std::function<KaldiFeatureChain()> new_chain,
                                                      int sample_rate, int frame_shift,
                                                      float dither);

}  // namespace parley::speech
