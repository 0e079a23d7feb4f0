#include "serving/models/voice/voice_request.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/models/llm/parse_json.h"
#include "serving/models/speech/audio_input.h"
#include "serving/parameter_value.h"

namespace parley::serving {
namespace {

constexpr const char* kSampling = "sampling_parameters";
constexpr int kMaxInterruptWords = 100;

}  // namespace

std::vector<TensorSpec> VoiceRequest::Specs() {
  std::vector<TensorSpec> specs = AudioInput::Specs();
  specs.push_back({.name = kSampling, .type = DataType::kBytes, .dims = {1}, .optional = true});
  return specs;
}

absl::StatusOr<VoiceRequest> ReadVoiceRequest(Request request) {
  VoiceRequest read;
  auto parameters = std::exchange(request.parameters, {});
  // A whole recording is one turn. The client's own `segments` comes later, and so wins.
  if (request.start && !std::holds_alternative<std::monostate>(request.sequence_id)) {
    request.parameters.emplace_back("segments", true);
  }
  for (auto& parameter : parameters) {
    const std::string& name = parameter.first;
    const ParameterValue value(name, parameter.second);
    if (name == "system") {
      read.system = value.Text();
    } else if (name == "interrupt_words") {
      PARLEY_ASSIGN_OR_RETURN(read.interrupt_words, value.Integer(0, kMaxInterruptWords));
    } else if (name == "op") {
      if (value.Text() != "cancel") return value.Refuse("cancel, for a voice model");
      read.cancel = true;
    } else {
      request.parameters.push_back(std::move(parameter));
    }
  }
  if (const auto input = std::ranges::find(request.inputs, kSampling, &Tensor::name);
      input != request.inputs.end()) {
    std::string_view data = input->data;
    read.sampling_json = TakeBytesElement(data);
    request.inputs.erase(input);
  }
  // A speech model would refuse a request that only sets things up.
  if (request.inputs.empty() && (read.sampling_json || read.cancel || request.start)) {
    request.inputs.push_back({.name = "AUDIO", .type = DataType::kBytes, .shape = {1, 1}});
    AppendBytesElement("", request.inputs.back().data);
  }
  read.speech = std::move(request);
  return read;
}

absl::StatusOr<DecodeOptions> ReadVoiceSampling(std::string_view json, DecodeOptions options) {
  PARLEY_RETURN_IF_ERROR(ReadSamplingJson(json, options));
  if (options.candidates != 1 || options.log_probabilities) {
    return Invalid("a voice model gives one answer, as text; leave out n and logprobs");
  }
  return options;
}

}  // namespace parley::serving
