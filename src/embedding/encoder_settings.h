// What the files of transformers and sentence-transformers say about an encoder.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::embedding {

// How the vectors of a text's tokens become one.
enum class Pooling { kMean, kCls, kMax, kLastToken };

std::string_view NameOf(Pooling pooling);

struct EncoderSettings {
  // Each file comes from the first folder that has it, and any may be missing.
  static absl::StatusOr<EncoderSettings> Read(std::span<const std::filesystem::path> folders);

  int max_tokens = 512;
  bool normalize = true;
  Pooling pooling = Pooling::kMean;
  bool pooling_is_assumed = true;
  // Why `pooling` cannot give this model's vectors, so that only its own graph can.
  absl::Status pooling_fault;

  // What a BERT's weights do not tell.
  int heads = 0;
  int first_position = 0;
  float norm_epsilon = 1e-12F;
};

// Refuses a folder whose config.json is that of a model that writes text.
absl::Status CheckEncoderConfig(const std::filesystem::path& folder);

}  // namespace parley::embedding
