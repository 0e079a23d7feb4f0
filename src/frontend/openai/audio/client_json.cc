#include "frontend/openai/audio/client_json.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/openai/field.h"

namespace parley::frontend::openai {
namespace {

using Texts = std::vector<std::string>;

constexpr int kMinRate = 8000;
constexpr int kMaxRate = 192'000;

// In an update, a null clears a setting.
absl::Status ReadSetting(const Field& field, std::optional<std::string>& setting) {
  if (field.present()) setting = field.text();
  return field.CheckText();
}

absl::Status ReadSetting(const Field& field, std::optional<Texts>& setting) {
  if (!field.present()) return absl::OkStatus();
  setting = field.given() ? StringsOf(field.json()) : Texts();
  return field.Expect(setting.has_value(), "a list of strings");
}

// The format is a name in the beta dialect, and an object in the current one.
absl::Status ReadFormat(const Field& field, SessionUpdate& update) {
  if (!field.given()) return absl::OkStatus();
  const Field type = field.is_text() ? field : field["type"];
  if (!field.is_text()) PARLEY_RETURN_IF_ERROR(field.CheckObject());
  const auto named = std::ranges::find_if(kEncodingNames, [&](const EncodingNames& names) {
    return !type.given() || type.text() == names.current || type.text() == names.beta;
  });
  if (named == kEncodingNames.end()) {
    return type.Refuse(field.is_text() ? "pcm16, g711_ulaw or g711_alaw"
                                       : "audio/pcm, audio/pcmu or audio/pcma");
  }
  AudioFormat& format = update.format.emplace(AudioFormat{.encoding = named->encoding});
  if (format.encoding == AudioFormat::Encoding::kS16) {
    return field["rate"].Read(kMinRate, kMaxRate, format.rate);
  }
  format.rate = AudioFormat::kG711Rate;
  return absl::OkStatus();
}

absl::Status ReadTranscription(const Field& field, SessionUpdate& update) {
  PARLEY_RETURN_IF_ERROR(field.CheckObject());
  PARLEY_RETURN_IF_ERROR(ReadSetting(field["model"], update.model));
  PARLEY_RETURN_IF_ERROR(ReadSetting(field["language"], update.language));
  PARLEY_RETURN_IF_ERROR(ReadSetting(field["languages"], update.languages));
  PARLEY_RETURN_IF_ERROR(ReadSetting(field["prompt"], update.prompt));
  return ReadSetting(field["keywords"], update.keywords);
}

absl::Status ReadTurnDetection(const Field& field, SessionUpdate& update) {
  if (!field.present()) return absl::OkStatus();
  PARLEY_RETURN_IF_ERROR(field.CheckObject());
  TurnDetection& turns = update.turn_detection.emplace(TurnDetection{.on = field.given()});
  const Field type = field["type"];
  if (type.given() && type.text() != "server_vad" && type.text() != "semantic_vad") {
    return type.Refuse("server_vad or semantic_vad");
  }
  PARLEY_RETURN_IF_ERROR(
      field["silence_duration_ms"].Read(0, Hints::kMaxSilenceMs, turns.silence_ms));
  return field["prefix_padding_ms"].Read(0, Hints::kMaxSilenceMs, turns.prefix_padding_ms);
}

// The keys of the two dialects do not clash, so either event may have either shape.
absl::Status ReadSession(const Field& session, SessionUpdate& update) {
  if (!session.given()) return session.Refuse("an object");
  const Field input = session["audio"]["input"];
  for (const Field& field : {session, session["audio"], input}) {
    PARLEY_RETURN_IF_ERROR(field.CheckObject());
  }
  if (const Field type = session["type"]; type.given() && type.text() != "transcription") {
    return type.Refuse("transcription, since Parley has no other sessions on this path");
  }
  const auto either = [](const Field& current, const Field& beta) {
    return current.present() ? current : beta;
  };
  PARLEY_RETURN_IF_ERROR(
      ReadFormat(either(input["format"], session["input_audio_format"]), update));
  PARLEY_RETURN_IF_ERROR(ReadTranscription(
      either(input["transcription"], session["input_audio_transcription"]), update));
  PARLEY_RETURN_IF_ERROR(
      ReadTurnDetection(either(input["turn_detection"], session["turn_detection"]), update));
  std::optional<Texts> include;
  PARLEY_RETURN_IF_ERROR(ReadSetting(session["include"], include));
  if (!include) return absl::OkStatus();
  update.logprobs = !include->empty();
  if (std::ranges::count(*include, kIncludeLogprobs) == std::ssize(*include)) {
    return absl::OkStatus();
  }
  return session["include"].Refuse(absl::StrCat("empty, or hold ", kIncludeLogprobs));
}

absl::StatusOr<ClientEvent::Type> ReadEvent(std::string_view text, ClientEvent& event) {
  using enum ClientEvent::Type;
  const auto json = ParseJsonObject(text, "the event", {.values = ClientEvent::kMaxValues});
  if (!json.ok()) return WithCode(json.status(), "invalid_json");
  const Field root(&*json, Field::Api::kAudio);
  if (root["event_id"].text().size() > ClientEvent::kMaxIdBytes) {
    return root["event_id"].Refuse(absl::StrCat("at most ", ClientEvent::kMaxIdBytes, " bytes"));
  }
  event.id = root["event_id"].text();
  const std::string_view type = root["type"].text();
  if (type == "input_audio_buffer.append") {
    const Field audio = root["audio"];
    if (audio.is_text() && absl::Base64Unescape(audio.text(), &event.audio)) return kAppend;
    return audio.Refuse("audio in base64");
  }
  if (type == "input_audio_buffer.commit") return kCommit;
  if (type == "input_audio_buffer.clear") return kClear;
  if (type != "session.update" && type != "transcription_session.update") {
    return root["type"].Refuse(
        "session.update, transcription_session.update, or input_audio_buffer.append, .commit or "
        ".clear, since this session only transcribes");
  }
  if (text.size() > ClientEvent::kMaxUpdateBytes) {
    return Invalid("the update has more than ", ClientEvent::kMaxUpdateBytes,
                   " bytes; shorten its prompt or its keywords");
  }
  PARLEY_RETURN_IF_ERROR(ReadSession(root["session"], event.update));
  return type == "session.update" ? kUpdate : kBetaUpdate;
}

}  // namespace

ClientEvent ParseClientEvent(std::string_view text) {
  ClientEvent event;
  const auto type = ReadEvent(text, event);
  if (!type.ok()) return {.id = std::move(event.id), .error = type.status()};
  event.type = *type;
  return event;
}

absl::StatusOr<std::optional<int>> ParseChunkingStrategy(std::string_view text) {
  PARLEY_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(text, "chunking_strategy",
                                                           {.values = ClientEvent::kMaxValues}));
  const Field strategy(&json, Field::Api::kAudio, "chunking_strategy");
  if (strategy["type"].text() != "server_vad") return strategy["type"].Refuse("server_vad");
  const Field silence = strategy["silence_duration_ms"];
  int milliseconds = 0;
  PARLEY_RETURN_IF_ERROR(silence.Read(0, Hints::kMaxSilenceMs, milliseconds));
  return silence.given() ? std::optional(milliseconds) : std::nullopt;
}

}  // namespace parley::frontend::openai
