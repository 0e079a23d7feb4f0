// A BERT or RoBERTa encoder on Parley's own ops, with the weights of an ONNX export. Unlike a run
// of ONNX Runtime, it pauses for live audio, takes in idle workers, and needs no padding.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "embedding/encoder_settings.h"
#include "transformer/steps.h"
#include "transformer/weight_reader.h"

namespace parley::embedding {

// Immutable and thread-safe.
class Bert {
 public:
  // Null unless the file has all the weights, in fp32 and under the names that transformers gives
  // them. Whether the graph does the same with them is for the caller to check.
  static std::unique_ptr<const Bert> Load(const std::filesystem::path& file,
                                          const EncoderSettings& settings, int vocabulary);

  const nn::Device& device() const { return device_; }
  int width() const { return width_; }

  // `states` gets a vector for each token of each text.
  transformer::Steps Run(nn::Queue& queue, std::span<const std::vector<int32_t>* const> texts,
                         std::vector<float>& states) const;

 private:
  class Reader;
  struct Layer {
    transformer::ComputedLinear qkv, out;
    transformer::Norm attention_norm;
    transformer::ComputedLinear up, down;
    transformer::Norm mlp_norm;
  };

  explicit Bert(const nn::Device& device) : device_(device) {}

  const nn::Device& device_;
  int width_ = 0;
  int heads_ = 0;
  int inner_size_ = 0;
  std::vector<float> words_;
  std::vector<float> positions_;  // each with the vector of the first token type added
  transformer::Norm norm_;
  std::vector<Layer> layers_;
};

}  // namespace parley::embedding
