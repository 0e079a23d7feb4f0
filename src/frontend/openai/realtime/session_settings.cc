#include "frontend/openai/realtime/session_settings.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "frontend/openai/audio/voices.h"
#include "frontend/openai/field.h"
#include "frontend/openai/responses/read_tools.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

constexpr int kTranscriptionSilenceMs = 500;
constexpr int kUnhurriedSilenceMs = 1000;

template <typename T, typename U>
void Replace(T& value, const std::optional<U>& update) {
  if (update) value = *update;
}

template <typename T>
void Replace(std::optional<T>& value, const std::optional<T>& update) {
  if (update) value = update;
}

std::string FormatJson(const AudioFormat& format, Dialect dialect) {
  const EncodingNames& names =
      *std::ranges::find(kEncodingNames, format.encoding, &EncodingNames::encoding);
  if (dialect == Dialect::kBeta) return JsonString(names.beta);
  const bool has_rate = format.encoding == AudioFormat::Encoding::kS16;
  return absl::StrFormat(R"({"type":"%s"%s})", names.current,
                         has_rate ? absl::StrCat(R"(,"rate":)", format.rate) : "");
}

std::string DetectionJson(const TurnDetection& turns, bool converses) {
  if (!turns.on) return "null";
  const std::string detector =
      turns.semantic && converses
          ? R"("type":"semantic_vad")"
          : absl::StrFormat(
                R"("type":"server_vad","prefix_padding_ms":%d,"silence_duration_ms":%d)",
                turns.prefix_padding_ms, turns.silence_ms.value_or(StreamOptions::kTurnSilenceMs));
  if (!converses) return absl::StrCat("{", detector, "}");
  return absl::StrFormat(R"({%s,"create_response":%v,"interrupt_response":%v})", detector,
                         turns.create_response, turns.interrupt_response);
}

std::string VoiceJson(const ResponseSettings& response) {
  return JsonString(response.voice.value_or("alloy"));
}

std::string ConversationMembers(const SessionSettings& settings, Dialect dialect) {
  const ResponseSettings& response = settings.response;
  return absl::StrFormat(R"("model":%s,"instructions":%s,"tools":%s,"tool_choice":%s,%s)",
                         JsonString(settings.voice_model),
                         JsonString(response.instructions.value_or("")),
                         response.tools.value_or("[]"), response.tool_choice.value_or(R"("auto")"),
                         response.OutputMembers(dialect));
}

}  // namespace

void ResponseSettings::Update(const ResponseSettings& update) {
  Replace(instructions, update.instructions);
  Replace(audio, update.audio);
  Replace(format, update.format);
  Replace(voice, update.voice);
  Replace(speed, update.speed);
  Replace(max_tokens, update.max_tokens);
  Replace(temperature, update.temperature);
  Replace(reasoning_effort, update.reasoning_effort);
  Replace(tools, update.tools);
  Replace(tool_choice, update.tool_choice);
  Replace(parallel_calls, update.parallel_calls);
}

std::string ResponseSettings::OutputMembers(Dialect dialect) const {
  const bool speaks = audio.value_or(false);
  const int limit = max_tokens.value_or(0);
  const std::string limit_json = limit == 0 ? R"("inf")" : absl::StrCat(limit);
  if (dialect == Dialect::kCurrent) {
    return absl::StrFormat(R"("output_modalities":["%s"],"max_output_tokens":%s)",
                           speaks ? "audio" : "text", limit_json);
  }
  return absl::StrFormat(
      R"("modalities":["text"%s],"max_response_output_tokens":%s,"voice":%s,"output_audio_format":%s)",
      speaks ? R"(,"audio")" : "", limit_json, VoiceJson(*this),
      FormatJson(audio_format(), dialect));
}

SessionSettings SessionSettings::With(const SessionUpdate& update) const {
  SessionSettings changed = *this;
  // Either way to name the language replaces the other.
  if (update.language || update.languages) {
    changed.hints.language = update.language.value_or("");
    changed.hints.languages = update.languages.value_or(std::vector<std::string>());
  }
  Replace(changed.format, update.format);
  Replace(changed.model, update.model);
  Replace(changed.hints.prompt, update.prompt);
  Replace(changed.hints.keywords, update.keywords);
  Replace(changed.logprobs, update.logprobs);
  Replace(changed.turn_detection, update.turn_detection);
  if (converses) changed.response.Update(update.response);
  return changed;
}

TurnDetection SessionSettings::turns() const {
  // At OpenAI these two models have no VAD, so their clients commit without turning it off.
  const bool commits =
      model.starts_with("gpt-realtime-whisper") || model.starts_with("gpt-live-transcribe");
  TurnDetection turns = turn_detection.value_or(TurnDetection{.on = converses || !commits});
  if (!turns.silence_ms && (!converses || turns.unhurried)) {
    turns.silence_ms = converses ? kUnhurriedSilenceMs : kTranscriptionSilenceMs;
  }
  return turns;
}

serving::StreamSetup SessionSettings::ToSetup() const {
  Hints all = hints;
  if (turns().on) all.silence_ms = turns().silence_ms;
  StreamOptions options = all.ToOptions();
  options.sample_rate = format.rate;
  options.segments = turns().on;
  return {.options = std::move(options), .pcm_encoding = format.encoding};
}

bool SessionSettings::HearsAs(const SessionSettings& other) const {
  return format == other.format && hints == other.hints && turns().on == other.turns().on &&
         turns().silence_ms == other.turns().silence_ms;
}

absl::Status SessionSettings::Describe(serving::VoiceInput& input) const {
  serving::VoiceSetup& setup = input.setup.emplace();
  if (!response.instructions.value_or("").empty()) setup.system = response.instructions;
  if (response.max_tokens.value_or(0) > 0) setup.max_tokens = response.max_tokens;
  setup.speak = response.audio.value_or(false);
  const std::string voice = response.voice.value_or("");
  setup.sound = {.speaker = IsOpenAiVoice(voice) ? "" : voice,
                 .speed = response.speed.value_or(1),
                 .sample_rate = response.audio_format().rate};
  const TurnDetection detection = turns();
  setup.rules = {.answers = detection.on && detection.create_response,
                 .patient = !detection.silence_ms,
                 .shares_history = true};
  if (!detection.on || !detection.interrupt_response) setup.rules.interrupt_words = 0;
  if (const std::optional<float> temperature = response.temperature) {
    input.settings = {absl::StrCat(*temperature), [temperature](DecodeOptions& options) {
                        options.sampling.temperature = *temperature;
                        return absl::OkStatus();
                      }};
  }

  setup.chat.reasoning_effort = response.reasoning_effort.value_or("");
  setup.chat.parallel_calls = response.parallel_calls.value_or(true);
  const Json tools = Json::parse(response.tools.value_or("null"));
  const Json choice = Json::parse(response.tool_choice.value_or("null"));
  return ReadFlatTools(Field(&tools, Field::Api::kAudio, "tools"),
                       Field(&choice, Field::Api::kAudio, "tool_choice"), setup.chat);
}

std::string SessionSettings::ToJson(const std::string& session_id, Dialect dialect) const {
  // Pipecat refuses a conversation whose transcription names no model.
  const std::string& listener = converses && model.empty() ? voice_model : model;
  std::string transcription =
      absl::StrFormat(R"({"model":%s,"language":%s,"prompt":%s)", JsonStringOrNull(listener),
                      JsonStringOrNull(hints.language), JsonString(hints.prompt));
  if (!hints.languages.empty()) transcription += R"(,"languages":)" + JsonStrings(hints.languages);
  if (!hints.keywords.empty()) transcription += R"(,"keywords":)" + JsonStrings(hints.keywords);
  transcription += '}';
  const std::string detection = DetectionJson(turns(), converses);
  std::string json =
      absl::StrFormat(R"({"id":"%s","object":"realtime.%s","include":%s,)", session_id,
                      converses ? "session" : "transcription_session",
                      logprobs ? absl::StrCat("[\"", kIncludeLogprobs, "\"]") : "null");
  if (converses) absl::StrAppend(&json, ConversationMembers(*this, dialect), ",");
  if (dialect == Dialect::kBeta) {
    return absl::StrFormat(R"(%s"client_secret":{"value":"","expires_at":0},)"
                           R"("input_audio_format":%s,"input_audio_transcription":%s,)"
                           R"("turn_detection":%s,"input_audio_noise_reduction":null})",
                           json, FormatJson(format, dialect), transcription, detection);
  }
  const std::string output = absl::StrFormat(R"(,"output":{"format":%s,"voice":%s,"speed":%g})",
                                             FormatJson(response.audio_format(), dialect),
                                             VoiceJson(response), response.speed.value_or(1));
  return absl::StrFormat(R"(%s"type":"%s","audio":{"input":{"format":%s,)"
                         R"("transcription":%s,"turn_detection":%s,"noise_reduction":null}%s}})",
                         json, converses ? "realtime" : "transcription",
                         FormatJson(format, dialect), transcription, detection,
                         converses ? output : "");
}

}  // namespace parley::frontend::openai
