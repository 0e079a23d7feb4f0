#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/runtime/rotary.h"

namespace parley::llm {

// A decoder of pre-normed layers, each with grouped-query attention and a gated feed-forward part.
struct Architecture {
  struct Layer {
    int window = 0;  // 0 sees all earlier positions
    int rotary = 0;  // its index
  };

  int query_size() const { return heads * head_size; }
  int kv_size() const { return kv_heads * head_size; }

  std::string name;
  int vocabulary_size = 0;
  int context_length = 0;
  int hidden_size = 0;
  int inner_size = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  std::vector<Layer> layers;
  std::vector<Rotary> rotaries;

  float embedding_scale = 1;
  float attention_scale = 1;
  float norm_epsilon = 0;
  float norm_offset = 0;      // added to the weights of each norm
  bool head_norms = false;    // on each query and key
  bool output_norms = false;  // also on what each part adds to the stream
  bool gelu = false;          // or else SiLU
  bool tied = false;          // the embeddings also give the logits
};

absl::StatusOr<Architecture> ReadArchitecture(const std::filesystem::path& config_file);

}  // namespace parley::llm
