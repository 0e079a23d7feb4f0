#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "nn/device.h"
#include "speech/kaldi/best_path.h"
#include "speech/kaldi/import/model_spec.h"
#include "speech/kaldi/network/acoustic_network.h"

namespace parley::speech {

// The contents of final.mdl.
struct AcousticModel {
  std::shared_ptr<const kaldi::TransitionModel> transition_model;
  Transitions transitions;
  std::unique_ptr<AcousticNetwork> network;
  float acoustic_scale = 0;
  // If not empty, the part of the network that makes it run through Kaldi, and so in fp32.
  std::string unplannable;
};

absl::StatusOr<AcousticModel> ImportAcousticModel(const ModelSpec& spec, nn::WeightType type,
                                                  const nn::Device& device);

}  // namespace parley::speech
