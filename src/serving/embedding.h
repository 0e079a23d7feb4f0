// What a sentence encoder takes and gives.
#pragma once

#include <string>
#include <vector>

namespace parley::serving {

struct Embedding {
  std::vector<std::string> texts;
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // one for each text
  int tokens = 0;
};

}  // namespace parley::serving
