#pragma once

#include "absl/status/statusor.h"
#include "nn/device.h"
#include "speech/kaldi/features/feature_model.h"
#include "speech/kaldi/import/model_spec.h"

namespace parley::speech {

// Pitch, PLP and a few rare settings run through Kaldi's own code, and then there is no Spectrum.
absl::StatusOr<FeatureModel> ImportFeatures(const FeatureSpec& spec, const nn::Device& device);

// `config` may be empty.
absl::StatusOr<CmvnOptions> ImportCmvn(const std::filesystem::path& statistics,
                                       const std::filesystem::path& config, int dim);

absl::StatusOr<IvectorModel> ImportIvectors(const IvectorSpec& spec, int input_dim,
                                            const nn::Device& device);

}  // namespace parley::speech
