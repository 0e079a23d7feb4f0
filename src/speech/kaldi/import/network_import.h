// The two ways to run an nnet3 network.
#pragma once

#include <memory>

#include "speech/kaldi/import/model_spec.h"
#include "speech/kaldi/network/acoustic_network.h"
#include "speech/kaldi/network/plan.h"

namespace kaldi::nnet3 {
class AmNnetSimple;
}

namespace parley::speech {

// A fused plan whose output is the scaled log-likelihoods. The network must be in test mode.
// Throws NotPlannable.
Plan ImportPlan(const kaldi::nnet3::AmNnetSimple& model, float acoustic_scale);

// Runs any nnet3 network through Kaldi's own computation, one stream at a time. Throws as Kaldi
// does.
std::unique_ptr<AcousticNetwork> MakeLoopedNetwork(
    std::unique_ptr<kaldi::nnet3::AmNnetSimple> model, const NetworkOptions& options);

}  // namespace parley::speech
