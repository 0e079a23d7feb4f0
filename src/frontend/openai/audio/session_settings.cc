#include "frontend/openai/audio/session_settings.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

template <typename T>
void Replace(T& value, std::optional<T>& update) {
  if (update) value = *std::move(update);
}

}  // namespace

SessionSettings SessionSettings::With(SessionUpdate update) const {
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
  if (update.turn_detection) changed.turn_detection = update.turn_detection;
  return changed;
}

TurnDetection SessionSettings::turns() const {
  // At OpenAI these two models have no VAD, so their clients commit without turning it off.
  const bool commits =
      model.starts_with("gpt-realtime-whisper") || model.starts_with("gpt-live-transcribe");
  return turn_detection.value_or(TurnDetection{.on = !commits});
}

serving::StreamSetup SessionSettings::ToSetup() const {
  Hints all = hints;
  if (turns().on) all.silence_ms = turns().silence_ms;
  StreamOptions options = all.ToOptions();
  options.sample_rate = format.rate;
  options.segments = turns().on;
  return {.options = std::move(options), .pcm_encoding = format.encoding};
}

std::string SessionSettings::ToJson(const std::string& session_id, Dialect dialect) const {
  std::string transcription =
      absl::StrFormat(R"({"model":%s,"language":%s,"prompt":%s)", JsonStringOrNull(model),
                      JsonStringOrNull(hints.language), JsonString(hints.prompt));
  if (!hints.languages.empty()) transcription += R"(,"languages":)" + JsonStrings(hints.languages);
  if (!hints.keywords.empty()) transcription += R"(,"keywords":)" + JsonStrings(hints.keywords);
  transcription += '}';
  const std::string detection =
      !turns().on ? "null"
                  : absl::StrFormat(
                        R"({"type":"server_vad","prefix_padding_ms":%d,"silence_duration_ms":%d})",
                        turns().prefix_padding_ms, turns().silence_ms);
  const std::string head =
      absl::StrFormat(R"({"id":"%s","object":"realtime.transcription_session","include":%s)",
                      session_id, logprobs ? absl::StrCat("[\"", kIncludeLogprobs, "\"]") : "null");
  const EncodingNames& names =
      *std::ranges::find(kEncodingNames, format.encoding, &EncodingNames::encoding);
  if (dialect == Dialect::kBeta) {
    return absl::StrFormat(R"(%s,"client_secret":{"value":"","expires_at":0},)"
                           R"("input_audio_format":"%s","input_audio_transcription":%s,)"
                           R"("turn_detection":%s,"input_audio_noise_reduction":null})",
                           head, names.beta, transcription, detection);
  }
  const bool has_rate = format.encoding == AudioFormat::Encoding::kS16;
  return absl::StrFormat(R"(%s,"type":"transcription","audio":{"input":{"format":{"type":"%s"%s},)"
                         R"("transcription":%s,"turn_detection":%s,"noise_reduction":null}}})",
                         head, names.current,
                         has_rate ? absl::StrCat(R"(,"rate":)", format.rate) : "", transcription,
                         detection);
}

}  // namespace parley::frontend::openai
