// The layers of a transformer in which every position sees every other, with a layer norm before
// each half. Whisper's encoder and SigLIP are such stacks.
#pragma once

#include <string>
#include <vector>

#include "nn/device.h"
#include "transformer/steps.h"
#include "transformer/weight_reader.h"

namespace parley::transformer {

// Rows go through the products in blocks of this many, which stay in the cache.
inline constexpr int kBlockRows = 126;

struct EncoderShape {
  int layers = 0;
  int width = 0;
  int heads = 0;  // must divide the width
  int inner_size = 0;
  nn::Finish activation = nn::Finish::kGelu;
  float norm_epsilon = 1e-5F;
};

// Of the parts of a layer, other than those of "self_attn".
struct EncoderNames {
  const char* attention_norm;
  const char* feed_norm;
  const char* up;
  const char* down;
};

// Immutable once the reader has finished.
class Encoder {
 public:
  // `prefix` is followed by a layer's number.
  Encoder(WeightReader& reader, const std::string& prefix, const EncoderShape& shape,
          const EncoderNames& names);

  const EncoderShape& shape() const { return shape_; }

  // In place.
  Steps Run(nn::Queue& queue, nn::Matrix stream) const;

 private:
  struct Layer {
    Norm attention_norm, feed_norm;
    Linear query_key_value, attended, up, down;
  };

  const nn::Device& device_;
  EncoderShape shape_;
  bool quantized_;
  std::vector<Layer> layers_;
};

}  // namespace parley::transformer
