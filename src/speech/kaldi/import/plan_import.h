#pragma once

#include "speech/kaldi/network/plan.h"

namespace kaldi::nnet3 {
class AmNnetSimple;
}

namespace parley::speech {

// A fused plan whose output is the scaled log-likelihoods. The network must be in test mode.
// Throws NotPlannable.
Plan ImportPlan(const kaldi::nnet3::AmNnetSimple& model, float acoustic_scale);

}  // namespace parley::speech
