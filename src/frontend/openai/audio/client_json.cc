#include "frontend/openai/audio/client_json.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/status_macros.h"
#include "frontend/openai/errors.h"
#include "json/json.h"
#include "serving/errors.h"
#include "serving/quote.h"

namespace parley::frontend::openai {
namespace {

using serving::Invalid;
using Texts = std::vector<std::string>;

constexpr int kMinRate = 8000;
constexpr int kMaxRate = 192'000;

// A place in a client's JSON, which errors name. Each reader gives nothing if the place is missing,
// and takes null as the empty or the usual value.
class Field {
 public:
  Field(const Json* value, std::string path) : value_(value), path_(std::move(path)) {}

  Field operator[](std::string_view key) const {
    const bool has = given() && value_->is_object() && value_->contains(key);
    return {has ? &value_->at(key) : nullptr, absl::StrCat(path_, path_.empty() ? "" : ".", key)};
  }

  bool given() const { return value_ != nullptr; }
  bool blank() const { return value_ == nullptr || value_->is_null(); }
  bool is_text() const { return given() && value_->is_string(); }
  std::string_view text() const {
    return is_text() ? std::string_view(value_->get_ref<const std::string&>()) : "";
  }

  absl::Status Refuse(std::string_view expected) const {
    const std::string found = given() ? serving::Shorten(JsonText(*value_), 60) : "missing";
    return WithCode(Blame(path_, Invalid(path_, " is ", found, ", but must be ", expected)),
                    given() ? "invalid_value" : "missing_required_parameter");
  }

  absl::Status CheckObject() const {
    return blank() || value_->is_object() ? absl::OkStatus() : Refuse("an object");
  }

  absl::Status Read(std::optional<std::string>& into) const {
    if (!blank() && !is_text()) return Refuse("a string");
    if (given()) into = text();
    return absl::OkStatus();
  }

  absl::Status Read(std::optional<Texts>& into) const {
    if (given()) into.emplace();
    if (blank()) return absl::OkStatus();
    if (!value_->is_array()) return Refuse("a list of strings");
    for (const Json& item : *value_) {
      if (!item.is_string()) return Refuse("a list of strings");
      into->push_back(item.get<std::string>());
    }
    return absl::OkStatus();
  }

  absl::Status Read(int least, int most, int& into) const {
    if (blank()) return absl::OkStatus();
    const double number = value_->is_number() ? value_->get<double>() : NAN;
    if (number >= least && number <= most && number == std::floor(number)) {
      into = static_cast<int>(number);
      return absl::OkStatus();
    }
    return Refuse(absl::StrCat("a whole number from ", least, " to ", most));
  }

 private:
  const Json* value_;
  std::string path_;
};

// A name in the beta, and an object since.
absl::Status ReadFormat(const Field& field, SessionUpdate& update) {
  if (field.blank()) return absl::OkStatus();
  const Field type = field.is_text() ? field : field["type"];
  if (!field.is_text()) PARLEY_RETURN_IF_ERROR(field.CheckObject());
  const auto named = std::ranges::find_if(kEncodingNames, [&](const EncodingNames& names) {
    return type.blank() || type.text() == names.current || type.text() == names.beta;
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
  PARLEY_RETURN_IF_ERROR(field["model"].Read(update.model));
  PARLEY_RETURN_IF_ERROR(field["language"].Read(update.language));
  PARLEY_RETURN_IF_ERROR(field["languages"].Read(update.languages));
  PARLEY_RETURN_IF_ERROR(field["prompt"].Read(update.prompt));
  return field["keywords"].Read(update.keywords);
}

absl::Status ReadTurnDetection(const Field& field, SessionUpdate& update) {
  if (!field.given()) return absl::OkStatus();
  PARLEY_RETURN_IF_ERROR(field.CheckObject());
  TurnDetection& turns = update.turn_detection.emplace(TurnDetection{.on = !field.blank()});
  const Field type = field["type"];
  if (!type.blank() && type.text() != "server_vad" && type.text() != "semantic_vad") {
    return type.Refuse("server_vad or semantic_vad");
  }
  PARLEY_RETURN_IF_ERROR(
      field["silence_duration_ms"].Read(0, Hints::kMaxSilenceMs, turns.silence_ms));
  return field["prefix_padding_ms"].Read(0, Hints::kMaxSilenceMs, turns.prefix_padding_ms);
}

// The keys of the two dialects do not clash, so either event may have either shape.
absl::Status ReadSession(const Field& session, SessionUpdate& update) {
  if (session.blank()) return session.Refuse("an object");
  const Field input = session["audio"]["input"];
  for (const Field& field : {session, session["audio"], input}) {
    PARLEY_RETURN_IF_ERROR(field.CheckObject());
  }
  if (const Field type = session["type"]; !type.blank() && type.text() != "transcription") {
    return type.Refuse("transcription, since Parley has no other sessions on this path");
  }
  const auto either = [](const Field& current, const Field& beta) {
    return current.given() ? current : beta;
  };
  PARLEY_RETURN_IF_ERROR(
      ReadFormat(either(input["format"], session["input_audio_format"]), update));
  PARLEY_RETURN_IF_ERROR(ReadTranscription(
      either(input["transcription"], session["input_audio_transcription"]), update));
  PARLEY_RETURN_IF_ERROR(
      ReadTurnDetection(either(input["turn_detection"], session["turn_detection"]), update));
  std::optional<Texts> include;
  PARLEY_RETURN_IF_ERROR(session["include"].Read(include));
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
  const Field root(&*json, "");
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
  const Field strategy(&json, "chunking_strategy");
  if (strategy["type"].text() != "server_vad") return strategy["type"].Refuse("server_vad");
  const Field silence = strategy["silence_duration_ms"];
  int milliseconds = 0;
  PARLEY_RETURN_IF_ERROR(silence.Read(0, Hints::kMaxSilenceMs, milliseconds));
  return silence.blank() ? std::nullopt : std::optional(milliseconds);
}

}  // namespace parley::frontend::openai
