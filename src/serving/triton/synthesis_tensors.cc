// The tensors and parameters of a synthesis model.
#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/status_macros.h"
#include "media/audio_writer.h"
#include "media/resampler.h"
#include "serving/triton/signatures.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

// A unary call's sound is held in memory until it is whole.
constexpr size_t kMaxUnaryTextBytes = 4096;

struct SoundWriter {
  std::vector<Tensor> operator()(Response& response) {
    const auto& sound = std::get<Sound>(response.event);
    media::AppendS16(sound.samples, audio);
    std::vector<Tensor> tensors;
    if (unary ? !response.final : audio.empty()) return tensors;
    const auto count = static_cast<int64_t>(audio.size() / sizeof(int16_t));
    tensors.push_back({"AUDIO", DataType::kInt16, {count}, std::exchange(audio, {})});
    tensors.push_back(
        {"SPOKEN_BYTES", DataType::kInt32, {1}, BytesOf(static_cast<int32_t>(sound.spoken_bytes))});
    if (rate > 0) tensors.push_back({"SAMPLE_RATE", DataType::kInt32, {1}, BytesOf(rate)});
    std::erase_if(tensors,
                  [&](const Tensor& each) { return std::ranges::count(wanted, each.name) == 0; });
    return tensors;
  }

  std::vector<std::string> wanted;
  bool unary;
  int32_t rate;  // 0 if the request does not know it
  std::string audio;
};

absl::Status ReadParameter(const std::string& name, const ParameterValue& value,
                           SynthesisOptions& options) {
  if (name == "speaker") options.speaker = value.Text();
  if (name == "speed" && !absl::SimpleAtof(value.Text(), &options.speed)) {
    return value.Refuse("a number");
  }
  if (name == "sample_rate") {
    PARLEY_ASSIGN_OR_RETURN(options.sample_rate,
                            value.Integer(media::kMinSampleRate, kMaxOutputRate));
  }
  return absl::OkStatus();
}

}  // namespace

ModelSpec SynthesisSpec(std::string name) {
  return {.name = std::move(name),
          .backend = "piper",
          .inputs = {{"text_input", DataType::kBytes, {1}, /*optional=*/true}},
          .outputs = {{"AUDIO", DataType::kInt16, {-1}},
                      {"SPOKEN_BYTES", DataType::kInt32, {1}},
                      {"SAMPLE_RATE", DataType::kInt32, {1}}}};
}

absl::StatusOr<OutputWriter> TranslateSynthesis(const ModelSpec& model, const SynthesizerInfo& info,
                                                const InferRequest& request, Synthesis& synthesis) {
  synthesis = {.text = std::string(StringInput(request, "text_input").value_or("")),
               .options = {.sample_rate = info.sample_rate}};
  if (request.unary && synthesis.text.size() > kMaxUnaryTextBytes) {
    return Invalid("text_input has ", synthesis.text.size(),
                   " bytes, but a call with one response takes ", kMaxUnaryTextBytes,
                   "; use a stream");
  }
  for (const auto& [name, value] : request.parameters) {
    PARLEY_RETURN_IF_ERROR(ReadParameter(name, {name, value}, synthesis.options));
  }
  return SoundWriter{WantedOutputs(model, request), request.unary,
                     request.start ? synthesis.options.sample_rate : 0};
}

}  // namespace parley::serving
