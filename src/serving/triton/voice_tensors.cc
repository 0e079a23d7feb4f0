// The tensors and parameters of a voice model.
#include <algorithm>
#include <iterator>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "media/audio_writer.h"
#include "media/resampler.h"
#include "serving/chat/sampling.h"
#include "serving/triton/parameters.h"
#include "serving/triton/results.h"
#include "serving/triton/signatures.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

using Kind = voice::Event::Kind;

constexpr const char* kSampling = "sampling_parameters";

struct VoiceWriter {
  std::vector<Tensor> operator()(Response& response) {
    auto& event = std::get<voice::Event>(response.event);
    const bool of_user = event.kind == Kind::kPartial || event.kind == Kind::kHeard;
    if (of_user) heard = event.text;
    std::vector<Tensor> tensors;
    media::AppendS16(event.sound, sound);
    sample_rate = std::max(sample_rate, event.sample_rate);
    if (unary) {
      std::ranges::move(event.utterances, std::back_inserter(held));
      if (!response.final) return tensors;
      event.utterances = std::move(held);
      event.sample_rate = sample_rate;
    }
    const auto wants = [&](const char* name) {
      return wanted.empty() || std::ranges::count(wanted, name) > 0;
    };
    if ((of_user || unary) && wants("TEXT")) tensors.push_back(StringOutput("TEXT", heard, true));
    if ((!of_user || unary) && wants("text_output")) {
      const bool is_new = !of_user && (unary || !response.final);
      tensors.push_back(StringOutput("text_output", is_new ? event.text : "", true));
    }
    if (std::string bytes = std::exchange(sound, {}); !bytes.empty() && wants(kSoundOutput)) {
      const auto count = static_cast<int64_t>(bytes.size() / sizeof(int16_t));
      tensors.push_back({kSoundOutput, DataType::kInt16, {1, count}, std::move(bytes)});
    }
    if (wants("RESULT")) tensors.push_back(StringOutput("RESULT", ResultJson(event), true));
    return tensors;
  }

  std::vector<std::string> wanted;
  bool unary;
  std::string heard;
  // Until a unary call's one response.
  std::vector<Transcript> held;
  std::string sound;
  int sample_rate = 0;
};

}  // namespace

ModelSpec VoiceSpec(std::string name, bool speaks) {
  ModelSpec spec = SpeechSpec(std::move(name));
  spec.backend = "voice";
  spec.inputs.push_back({kSampling, DataType::kBytes, {1}, /*optional=*/true});
  spec.outputs = {{"TEXT", DataType::kBytes, {1}},
                  {"text_output", DataType::kBytes, {1}},
                  {"RESULT", DataType::kBytes, {1}}};
  if (speaks) spec.outputs.push_back({kSoundOutput, DataType::kInt16, {-1}});
  return spec;
}

absl::Status ReadVoiceParameters(Parameters parameters, bool first, VoiceInput& input) {
  Parameters speech;
  VoiceSetup setup;
  for (auto& parameter : parameters) {
    const std::string& name = parameter.first;
    const ParameterValue value(name, parameter.second);
    if (name == "system") {
      setup.system = value.Text();
    } else if (name == "interrupt_words") {
      PARLEY_ASSIGN_OR_RETURN(setup.rules.interrupt_words,
                              value.Integer(0, voice::TurnRules::kMaxInterruptWords));
    } else if (name == "reasoning_effort") {
      setup.chat.reasoning_effort = value.Text();
    } else if (name == "speak") {
      PARLEY_ASSIGN_OR_RETURN(setup.speak, value.Bool());
    } else if (name == "speaker") {
      setup.sound.speaker = value.Text();
    } else if (name == "speed") {
      if (!absl::SimpleAtof(value.Text(), &setup.sound.speed)) return value.Refuse("a number");
    } else if (name == "output_sample_rate") {
      PARLEY_ASSIGN_OR_RETURN(setup.sound.sample_rate,
                              value.Integer(media::kMinSampleRate, kMaxOutputRate));
    } else if (name == "op") {
      if (value.Text() != "cancel") return value.Refuse("cancel, for a voice model");
      input.cancel = true;
    } else {
      speech.push_back(std::move(parameter));
    }
  }
  PARLEY_RETURN_IF_ERROR(ReadSpeechParameters(speech, first, input.speech));
  setup.rules.patient = !input.speech.setup.options.endpoint_silence_ms;
  if (first) input.setup = std::move(setup);
  return absl::OkStatus();
}

AnswerSettings AnswerSettingsOf(std::string json) {
  return {.key = json, .apply = [json = std::move(json)](DecodeOptions& options) {
            PARLEY_RETURN_IF_ERROR(ReadSamplingJson(json, kSampling, options));
            if (options.candidates == 1 && !options.log_probabilities) return absl::OkStatus();
            return Invalid("a voice model gives one answer, as text; leave out n and logprobs");
          }};
}

absl::StatusOr<OutputWriter> TranslateVoice(InferRequest request, VoiceInput& input) {
  // A whole recording is one turn.
  input.speech.setup.options.segments = IsSet(request.sequence_id);
  // The parameter, if there is one, comes later and wins.
  const bool wants_sound =
      request.outputs.empty() || std::ranges::count(request.outputs, kSoundOutput) > 0;
  request.parameters.emplace(request.parameters.begin(), "speak", wants_sound);
  PARLEY_RETURN_IF_ERROR(ReadVoiceParameters(std::move(request.parameters), request.start, input));
  if (const auto json = StringInput(request, kSampling)) {
    input.settings = AnswerSettingsOf(std::string(*json));
    std::erase_if(request.inputs, [](const Tensor& each) { return each.name == kSampling; });
  }
  const bool only_sets_up =
      request.inputs.empty() && (input.settings || input.cancel || request.start);
  if (!only_sets_up) PARLEY_RETURN_IF_ERROR(ReadAudio(request, input.speech));
  return VoiceWriter{.wanted = std::move(request.outputs), .unary = request.unary};
}

}  // namespace parley::serving
