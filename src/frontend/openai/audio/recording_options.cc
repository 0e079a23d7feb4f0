#include "frontend/openai/audio/recording_options.h"

#include <limits>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/common/valid_utf8.h"
#include "frontend/openai/errors.h"
#include "frontend/openai/field.h"
#include "serving/parameter_value.h"

namespace parley::frontend::openai {
namespace {

using serving::ParameterValue;

constexpr size_t kMaxStrategyValues = 4096;

// The endpoint silence that it sets, in milliseconds.
absl::StatusOr<std::optional<int>> ParseChunkingStrategy(std::string_view text) {
  PARLEY_ASSIGN_OR_RETURN(
      const Json json, ParseJsonObject(text, "chunking_strategy", {.values = kMaxStrategyValues}));
  const Field strategy(&json, Field::Api::kAudio, "chunking_strategy");
  if (strategy["type"].text() != "server_vad") return strategy["type"].Refuse("server_vad");
  const Field silence = strategy["silence_duration_ms"];
  int milliseconds = 0;
  PARLEY_RETURN_IF_ERROR(silence.Read(0, Hints::kMaxSilenceMs, milliseconds));
  return silence.given() ? std::optional(milliseconds) : std::nullopt;
}

absl::Status NoSpeakers() {
  return Invalid("Parley does not tell speakers apart; name none, and for the times of segments ",
                 "use the response_format verbose_json");
}

absl::StatusOr<ResponseFormat> ReadFormat(const ParameterValue& value) {
  const std::string name = value.Text();
  if (name == "json") return ResponseFormat::kJson;
  if (name == "verbose_json") return ResponseFormat::kVerboseJson;
  if (name == "text") return ResponseFormat::kText;
  if (name == "srt") return ResponseFormat::kSrt;
  if (name == "vtt") return ResponseFormat::kVtt;
  if (name == "diarized_json") return NoSpeakers();
  return value.Refuse("json, verbose_json, text, srt or vtt");
}

absl::Status ReadField(std::string_view name, const std::string& text, RecordingOptions& options) {
  const serving::Parameter parameter = text;
  const ParameterValue value(name, parameter);
  Hints& hints = options.hints;
  if (name == "model") {
    options.model = text;
  } else if (name == "language") {
    hints.language = text;
  } else if (name == "languages") {
    hints.languages.push_back(text);
  } else if (name == "prompt") {
    hints.prompt = text;
  } else if (name == "keywords") {
    hints.keywords.push_back(ValidUtf8(text));
  } else if (name == "response_format") {
    PARLEY_ASSIGN_OR_RETURN(options.format, ReadFormat(value));
  } else if (name == "stream") {
    PARLEY_ASSIGN_OR_RETURN(options.stream, value.Bool());
  } else if (name == "separate_channels") {
    PARLEY_ASSIGN_OR_RETURN(options.separate_channels, value.Bool());
  } else if (name == "track") {
    PARLEY_ASSIGN_OR_RETURN(options.track, value.Integer(1, std::numeric_limits<int>::max()));
  } else if (name == "temperature") {
    double temperature = 0;
    const bool fits = absl::SimpleAtod(text, &temperature) && temperature >= 0 && temperature <= 1;
    if (!fits) return value.Refuse("from 0 to 1");
  } else if (name == "timestamp_granularities") {
    if (text != "word" && text != "segment") return value.Refuse("word or segment");
    (text == "word" ? options.word_times : options.segment_times) = true;
  } else if (name == "include") {
    if (text != "logprobs") return value.Refuse("logprobs");
    options.logprobs = true;
  } else if (name == "chunking_strategy" && text != "auto") {
    if (!text.starts_with('{')) return value.Refuse("auto, or an object of the type server_vad");
    PARLEY_ASSIGN_OR_RETURN(hints.silence_ms, ParseChunkingStrategy(text));
  } else if (name == "chunking_strategy[type]") {
    if (text != "server_vad") return value.Refuse("server_vad");
  } else if (name == "chunking_strategy[silence_duration_ms]") {
    PARLEY_ASSIGN_OR_RETURN(hints.silence_ms, value.Integer(0, Hints::kMaxSilenceMs));
  } else if (name.starts_with("known_speaker_")) {
    return NoSpeakers();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RecordingOptions> ReadRecordingOptions(const Fields& fields, Task task) {
  RecordingOptions options{.task = task};
  for (const auto& [field, text] : fields) {
    if (text.empty()) continue;
    const std::string_view name = absl::StripSuffix(field, "[]");
    PARLEY_RETURN_IF_ERROR(Blame(name, ReadField(name, text, options)));
  }
  if (!options.word_times) options.segment_times = true;
  if (options.stream && options.format != ResponseFormat::kJson &&
      options.format != ResponseFormat::kText) {
    return Blame(
        "stream",
        Invalid("a stream carries only text; leave out stream, or use the response_format json"));
  }
  return options;
}

}  // namespace parley::frontend::openai
