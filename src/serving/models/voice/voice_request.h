// Parts a request to a voice model into what is for the recognizer and what is for the answers.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/generation.h"
#include "serving/model.h"

namespace parley::serving {

struct VoiceRequest {
  static std::vector<TensorSpec> Specs();

  Request speech;  // for the speech model
  std::optional<std::string> sampling_json;
  bool cancel = false;
  // These count on a first request.
  std::optional<std::string> system;
  // One word is too often a breath that the recognizer takes back.
  int interrupt_words = 2;
};

// Of a request that has passed Validate.
absl::StatusOr<VoiceRequest> ReadVoiceRequest(Request request);

// `options` has the defaults.
absl::StatusOr<DecodeOptions> ReadVoiceSampling(std::string_view json, DecodeOptions options);

}  // namespace parley::serving
