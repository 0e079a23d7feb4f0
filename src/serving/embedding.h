// What a sentence encoder takes and gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace parley::serving {

struct Embedding {
  static constexpr size_t kMaxInputs = 2048;
  // A text, or all the tokens that the model's tokenizer makes of one.
  using Input = std::variant<std::string, std::vector<int32_t>>;

  std::vector<Input> inputs;
  int dimensions = 0;   // 0 is all
  int truncate_to = 0;  // cuts each input to this many tokens, or the model's limit; 0 cuts none
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // one for each input
  int tokens = 0;
};

}  // namespace parley::serving
