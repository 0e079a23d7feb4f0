// The inputs and parameters of a speech model.
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "json/text.h"
#include "media/resampler.h"
#include "serving/parameter_value.h"
#include "serving/triton/parameters.h"
#include "serving/triton/signatures.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

absl::Status ReadEncoding(const ParameterValue& value, StreamSetup& setup) {
  const std::string name = absl::AsciiStrToLower(value.Text());
  if (name == "pcm_s16le") setup.pcm_encoding = PcmEncoding::kS16;
  if (name == "pcm_f32le") setup.pcm_encoding = PcmEncoding::kF32;
  if (name == "mulaw") setup.pcm_encoding = PcmEncoding::kMulaw;
  if (name == "alaw") setup.pcm_encoding = PcmEncoding::kAlaw;
  setup.is_file = name == "file";
  if (setup.pcm_encoding || setup.is_file) return absl::OkStatus();
  return value.Refuse("pcm_s16le, pcm_f32le, mulaw, alaw or file");
}

absl::Status ReadTask(const ParameterValue& value, StreamOptions& options) {
  const std::string task = absl::AsciiStrToLower(value.Text());
  options.translate = task == "translate";
  if (options.translate || task == "transcribe") return absl::OkStatus();
  return value.Refuse("transcribe or translate");
}

absl::Status ReadOne(std::string_view name, const ParameterValue& value, StreamSetup& setup) {
  StreamOptions& options = setup.options;
  if (name == "encoding") return ReadEncoding(value, setup);
  if (name == "task") return ReadTask(value, options);
  if (name == "sample_rate") {
    PARLEY_ASSIGN_OR_RETURN(options.sample_rate,
                            value.Integer(media::kMinSampleRate, media::kMaxSampleRate));
  } else if (name == "segments") {
    PARLEY_ASSIGN_OR_RETURN(options.segments, value.Bool());
  } else if (name == "endpoint_silence_ms") {
    PARLEY_ASSIGN_OR_RETURN(options.endpoint_silence_ms,
                            value.Integer(1, StreamOptions::kMaxEndpointSilenceMs));
  } else if (name == "alternatives") {
    PARLEY_ASSIGN_OR_RETURN(options.alternatives,
                            value.Integer(0, StreamOptions::kMaxAlternatives));
  } else if (name == "phrases") {
    PARLEY_ASSIGN_OR_RETURN(
        options.phrases,
        value.Json(ParseJsonStrings, R"(a JSON list of strings, such as ["yes", "no"])"));
  } else if (name == "boost") {
    PARLEY_ASSIGN_OR_RETURN(
        options.boost,
        value.Json(ParseJsonWeights, R"(a JSON object of weights, such as {"new york": 3})"));
  } else if (name == "keywords" || name == "languages") {
    PARLEY_ASSIGN_OR_RETURN((name == "keywords" ? options.keywords : options.languages),
                            value.Json(ParseJsonStrings, "a JSON list of strings"));
  } else if (name == "language") {
    options.language = value.Text();
  } else if (name == "prompt") {
    options.prompt = value.Text();
  } else if (name == "beam_size") {
    PARLEY_ASSIGN_OR_RETURN(options.beam_size, value.Integer(1, StreamOptions::kMaxBeamSize));
  } else if (name == "live") {
    PARLEY_ASSIGN_OR_RETURN(const bool live, value.Bool());
    if (!live) options.work_class = WorkClass::kFiles;
  } else if (setup.warnings.size() < kMaxParameterWarnings) {
    setup.warnings.push_back(
        absl::StrCat("the parameter ", Quote(name), " is unknown and had no effect"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<float>> ReadWavData(const Tensor& data, const Tensor* count) {
  size_t used = data.data.size() / sizeof(float);
  if (count != nullptr) {
    int32_t given = 0;
    std::memcpy(&given, count->data.data(), sizeof(given));
    if (given < 0 || std::cmp_greater(given, used)) {
      return Invalid("WAV_DATA_DIM is ", given, ", but must be from 0 to ", used,
                     ", the size of WAV_DATA");
    }
    used = given;
  }
  std::vector<float> samples(used);
  if (used > 0) std::memcpy(samples.data(), data.data.data(), used * sizeof(float));
  return samples;
}

}  // namespace

absl::Status ReadSpeechParameters(const Parameters& parameters, bool first,
                                  Recognition& recognition) {
  recognition.setup.audio_field = kAudioInput;
  recognition.setup.samples_field = "WAV_DATA";
  for (const auto& [name, parameter] : parameters) {
    const ParameterValue value(name, parameter);
    if (name == "finalize") {
      PARLEY_ASSIGN_OR_RETURN(recognition.finalize, value.Bool());
    } else if (first) {
      PARLEY_RETURN_IF_ERROR(ReadOne(name, value, recognition.setup));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadAudio(InferRequest& request, Recognition& recognition) {
  if (Tensor* audio = FindTensor(request.inputs, kAudioInput)) {
    if (request.inputs.size() > 1) {
      return Invalid("AUDIO goes instead of WAV_DATA and WAV_DATA_DIM; send one");
    }
    recognition.audio = std::move(audio->data.erase(0, sizeof(uint32_t)));  // the element's length
  } else if (const Tensor* samples = FindTensor(request.inputs, "WAV_DATA")) {
    PARLEY_ASSIGN_OR_RETURN(recognition.audio,
                            ReadWavData(*samples, FindTensor(request.inputs, "WAV_DATA_DIM")));
  } else if (!request.inputs.empty() || request.start || !(request.end || recognition.finalize)) {
    return Invalid("the request has no audio; send the input WAV_DATA or AUDIO");
  }
  return absl::OkStatus();
}

}  // namespace parley::serving
