#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/runtime/rotary.h"

namespace parley::llm {

// A decoder of pre-norm layers, each with grouped-query attention and a gated MLP.
struct Architecture {
  struct Layer {
    static constexpr int kNoRotary = -1;

    int window = 0;  // the sliding window; 0 is full attention
    int rotary = 0;  // an index into `rotaries`, or kNoRotary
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
  float norm_offset = 0;    // added to the weights of each norm
  bool qk_norms = false;    // on each query and key
  bool post_norms = false;  // on the outputs of attention and the MLP, before the residual
  bool gelu = false;        // or else SiLU
  bool tied = false;        // the embeddings are also the LM head
  bool fused = false;       // the checkpoint has qkv_proj and gate_up_proj
};

absl::StatusOr<Architecture> ReadArchitecture(const std::filesystem::path& config_file);

}  // namespace parley::llm
