#include "serving/models/speech/parameters.h"

#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "media/resampler.h"
#include "serving/json.h"
#include "serving/parameter_value.h"
#include "serving/quote.h"

namespace parley::serving {
namespace {

constexpr size_t kMaxUnknownReported = 8;

absl::Status ReadEncoding(const ParameterValue& value, StreamParameters& parameters) {
  const std::string name = absl::AsciiStrToLower(value.Text());
  if (name == "pcm_s16le") parameters.pcm_encoding = media::PcmEncoding::kS16;
  if (name == "pcm_f32le") parameters.pcm_encoding = media::PcmEncoding::kF32;
  if (name == "mulaw") parameters.pcm_encoding = media::PcmEncoding::kMulaw;
  if (name == "alaw") parameters.pcm_encoding = media::PcmEncoding::kAlaw;
  parameters.file_encoding = name == "file";
  if (parameters.pcm_encoding || parameters.file_encoding) return absl::OkStatus();
  return value.Refuse("pcm_s16le, pcm_f32le, mulaw, alaw or file");
}

absl::Status ReadTask(const ParameterValue& value, StreamOptions& options) {
  const std::string task = absl::AsciiStrToLower(value.Text());
  options.translate = task == "translate";
  if (options.translate || task == "transcribe") return absl::OkStatus();
  return value.Refuse("transcribe or translate");
}

absl::Status ReadOne(std::string_view name, const ParameterValue& value,
                     StreamParameters& parameters) {
  StreamOptions& options = parameters.options;
  if (name == "encoding") return ReadEncoding(value, parameters);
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
  } else if (name != "finalize" && parameters.warnings.size() < kMaxUnknownReported) {
    parameters.warnings.push_back(
        absl::StrCat("the parameter ", Quote(name), " is unknown and had no effect"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StreamParameters> ReadStreamParameters(const Request& request) {
  StreamParameters parameters;
  for (const auto& [name, value] : request.parameters) {
    PARLEY_RETURN_IF_ERROR(ReadOne(name, ParameterValue(name, value), parameters));
  }
  if (parameters.file_encoding || std::holds_alternative<std::monostate>(request.sequence_id)) {
    parameters.options.work_class = WorkClass::kFiles;
  }
  return parameters;
}

absl::StatusOr<bool> ReadFinalize(const Request& request) {
  for (const auto& [name, value] : request.parameters) {
    if (name == "finalize") return ParameterValue(name, value).Bool();
  }
  return false;
}

}  // namespace parley::serving
