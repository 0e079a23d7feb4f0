#pragma once

#include <memory>

#include "nn/device.h"
#include "speech/kaldi/network/acoustic_network.h"
#include "speech/kaldi/network/plan.h"

namespace parley::speech {

// Runs a plan on a device, each op once for a whole batch. With kReduced, the products before the
// first nonlinearity stay in fp32, because the columns of raw features differ widely in size.
std::unique_ptr<AcousticNetwork> MakePlannedNetwork(Plan plan, int step_frames, int subsampling,
                                                    nn::WeightType type, const nn::Device& device);

}  // namespace parley::speech
