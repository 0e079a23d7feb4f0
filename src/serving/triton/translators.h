// The adapter's half for each kind of model. Private to this folder.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/triton/infer.h"

namespace parley::serving {

// Of unknown parameters in one request.
inline constexpr size_t kMaxParameterWarnings = 8;

// Each takes a request that has passed Validate, and fills in its last argument.
absl::StatusOr<OutputWriter> TranslateSpeech(const ModelSpec& model, const RecognizerInfo& info,
                                             InferRequest request, Recognition& recognition);
absl::StatusOr<OutputWriter> TranslateLanguage(const Engine& engine, InferRequest request,
                                               Generation& generation);
absl::StatusOr<OutputWriter> TranslateVoice(InferRequest request, VoiceInput& input);

// Takes the audio out of the request's inputs, which are those of a speech model.
absl::Status ReadAudio(InferRequest& request, Recognition& recognition);

// The outputs that the request names, each once, or else all that the model lists.
std::vector<std::string> WantedOutputs(const ModelSpec& model, const InferRequest& request);

// The first element of a BYTES input, if the request has it.
inline std::optional<std::string_view> StringInput(const InferRequest& request,
                                                   std::string_view name) {
  const Tensor* input = FindTensor(request.inputs, name);
  std::string_view data = input == nullptr ? std::string_view() : input->data;
  return TakeBytesElement(data);
}

// A BYTES tensor of one element.
inline Tensor StringOutput(std::string name, std::string_view element, bool batched) {
  Tensor tensor{std::move(name), DataType::kBytes, Shape(batched ? 2 : 1, 1)};
  AppendBytesElement(element, tensor.data);
  return tensor;
}

}  // namespace parley::serving
