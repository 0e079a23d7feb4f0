// The parts of the adapter that its files share. Private to this folder.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/triton/infer.h"

namespace parley::serving {

// One request gets at most this many warnings about unknown parameters.
inline constexpr size_t kMaxParameterWarnings = 8;
inline constexpr int kMaxOutputRate = 48000;  // of synthetic speech

// Checks the names, types, shapes and sizes of a request's tensors against the model's, and that
// the outputs can take the forms that it asks for.
absl::Status Validate(const ModelSpec& model, const InferRequest& request);

// Each takes a request that has passed Validate, and fills in its last argument.
absl::StatusOr<OutputWriter> TranslateSpeech(const ModelSpec& model, const RecognizerInfo& info,
                                             InferRequest request, Recognition& recognition);
absl::StatusOr<OutputWriter> TranslateLanguage(const Engine& engine, InferRequest request,
                                               Generation& generation);
absl::StatusOr<OutputWriter> TranslateSynthesis(const ModelSpec& model, const SynthesizerInfo& info,
                                                const InferRequest& request, Synthesis& synthesis);
absl::StatusOr<OutputWriter> TranslateVoice(InferRequest request, VoiceInput& input);

// What one request to a language model asks of its outputs.
struct LanguageOutputs {
  bool Wants(std::string_view name) const { return std::ranges::count(wanted, name) > 0; }
  std::vector<Tensor> Write(const Engine& engine, const GenerationEvent& event);

  std::vector<std::string> wanted;
  std::vector<std::string> warnings;
  std::string echo;  // goes before each candidate's text
  bool with_scores = false;
  bool reasoning_if_any = false;   // once there is some, the output reasoning is wanted
  std::string_view unfinished;     // the finish_reason of a candidate that goes on
  std::vector<double> score_sums;  // of each candidate, so far
};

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
