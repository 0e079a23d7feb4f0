#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "transformer/weight_reader.h"

namespace parley::speech::conformer {

// The weights of a depthwise convolution.
struct Depthwise {
  Depthwise() = default;
  // A batch norm after it, if named, is folded in.
  Depthwise(transformer::WeightReader& reader, const std::string& name, int channels,
            const std::vector<int64_t>& kernel, const std::string& batch_norm = "");

  nn::DepthwiseConvolution Of(std::span<const int32_t> sources) const {
    return {.taps = taps, .sources = sources, .weights = weights.get(), .bias = bias.get()};
  }

  int taps = 1;
  std::unique_ptr<nn::Buffer> weights, bias;
};

}  // namespace parley::speech::conformer
