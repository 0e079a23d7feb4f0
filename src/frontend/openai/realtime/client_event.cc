#include "frontend/openai/realtime/client_event.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/openai/field.h"
#include "frontend/openai/realtime/items.h"

namespace parley::frontend::openai {
namespace {

using Texts = std::vector<std::string>;

constexpr int kMinRate = 8000;
constexpr int kMaxRate = 192'000;

Field Either(const Field& current, const Field& beta) { return current.present() ? current : beta; }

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
absl::Status ReadFormat(const Field& field, std::optional<AudioFormat>& setting) {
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
  AudioFormat& format = setting.emplace(AudioFormat{.encoding = named->encoding});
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
  turns.semantic = type.text() == "semantic_vad";
  turns.unhurried = field["eagerness"].text() == "low";
  if (const Field silence = field["silence_duration_ms"]; silence.given()) {
    PARLEY_RETURN_IF_ERROR(silence.Read(0, Hints::kMaxSilenceMs, turns.silence_ms.emplace()));
  }
  PARLEY_RETURN_IF_ERROR(field["create_response"].Read(turns.create_response));
  PARLEY_RETURN_IF_ERROR(field["interrupt_response"].Read(turns.interrupt_response));
  return field["prefix_padding_ms"].Read(0, Hints::kMaxSilenceMs, turns.prefix_padding_ms);
}

absl::Status ReadNumber(const Field& field, float least, float most,
                        std::optional<float>& setting) {
  PARLEY_RETURN_IF_ERROR(field.CheckNumber(least, most));
  if (field.given()) setting = field.json().get<float>();
  return absl::OkStatus();
}

absl::Status ReadOutput(const Field& parent, ResponseSettings& update) {
  const Field modalities = Either(parent["output_modalities"], parent["modalities"]);
  if (modalities.given()) {
    const Texts names = StringsOf(modalities.json()).value_or(Texts());
    const auto is_known = [](const std::string& name) { return name == "audio" || name == "text"; };
    PARLEY_RETURN_IF_ERROR(modalities.Expect(!names.empty() && std::ranges::all_of(names, is_known),
                                             R"(["audio"] or ["text"])"));
    update.audio = std::ranges::count(names, "audio") > 0;
  }
  const Field output = parent["audio"]["output"];
  PARLEY_RETURN_IF_ERROR(output.CheckObject());
  const Field voice = Either(output["voice"], parent["voice"]);
  if (voice.given()) {
    PARLEY_RETURN_IF_ERROR(ReadSetting(voice.is_object() ? voice["id"] : voice, update.voice));
  }
  PARLEY_RETURN_IF_ERROR(ReadNumber(Either(output["speed"], parent["speed"]),
                                    SynthesisOptions::kMinSpeed, SynthesisOptions::kMaxSpeed,
                                    update.speed));
  return ReadFormat(Either(output["format"], parent["output_audio_format"]), update.format);
}

// `parent` is a session or a response.
absl::Status ReadResponseSettings(const Field& parent, ResponseSettings& update) {
  PARLEY_RETURN_IF_ERROR(parent["prompt"].Expect(!parent["prompt"].given(),
                                                 "null, since none is stored; send instructions"));
  PARLEY_RETURN_IF_ERROR(ReadSetting(parent["instructions"], update.instructions));
  PARLEY_RETURN_IF_ERROR(ReadSetting(parent["reasoning"]["effort"], update.reasoning_effort));
  PARLEY_RETURN_IF_ERROR(ReadNumber(parent["temperature"], 0, 2, update.temperature));
  const Field limit = Either(parent["max_output_tokens"], parent["max_response_output_tokens"]);
  if (limit.present()) update.max_tokens = 0;
  if (limit.given() && limit.text() != "inf") {
    PARLEY_RETURN_IF_ERROR(limit.Read(1, std::numeric_limits<int>::max(), *update.max_tokens));
  }
  if (parent["tools"].given()) update.tools = JsonText(parent["tools"].json());
  if (parent["tool_choice"].given()) update.tool_choice = JsonText(parent["tool_choice"].json());
  if (const Field parallel = parent["parallel_tool_calls"]; parallel.given()) {
    PARLEY_RETURN_IF_ERROR(parallel.Read(update.parallel_calls.emplace()));
  }
  return ReadOutput(parent, update);
}

// The keys of the two dialects do not clash, so either event may have either shape.
absl::Status ReadSession(const Field& session, SessionUpdate& update) {
  if (!session.given()) return session.Refuse("an object");
  const Field input = session["audio"]["input"];
  for (const Field& field : {session, session["audio"], input}) {
    PARLEY_RETURN_IF_ERROR(field.CheckObject());
  }
  if (const Field type = session["type"]; type.given()) {
    update.converses = type.text() == "realtime";
    PARLEY_RETURN_IF_ERROR(type.Expect(*update.converses || type.text() == "transcription",
                                       "realtime or transcription"));
  }
  if (session["model"].is_text()) update.voice_model = session["model"].text();
  PARLEY_RETURN_IF_ERROR(ReadResponseSettings(session, update.response));
  PARLEY_RETURN_IF_ERROR(
      ReadFormat(Either(input["format"], session["input_audio_format"]), update.format));
  PARLEY_RETURN_IF_ERROR(ReadTranscription(
      Either(input["transcription"], session["input_audio_transcription"]), update));
  PARLEY_RETURN_IF_ERROR(
      ReadTurnDetection(Either(input["turn_detection"], session["turn_detection"]), update));
  std::optional<Texts> include;
  PARLEY_RETURN_IF_ERROR(ReadSetting(session["include"], include));
  if (!include) return absl::OkStatus();
  update.logprobs = !include->empty();
  if (std::ranges::count(*include, kIncludeLogprobs) == std::ssize(*include)) {
    return absl::OkStatus();
  }
  return session["include"].Refuse(absl::StrCat("empty, or hold ", kIncludeLogprobs));
}

absl::Status ReadResponse(const Field& response, ClientEvent& event) {
  for (const Field& field : {response, response["metadata"]}) {
    PARLEY_RETURN_IF_ERROR(field.CheckObject());
  }
  if (response["metadata"].given()) event.metadata = JsonText(response["metadata"].json());
  auto& ask = event.command.emplace<voice::Ask>();
  const Field conversation = response["conversation"];
  ask.keep = conversation.text() != "none";
  PARLEY_RETURN_IF_ERROR(conversation.Expect(
      !conversation.given() || !ask.keep || conversation.text() == "auto", "auto or none"));
  const Field input = response["input"];
  PARLEY_RETURN_IF_ERROR(input.Expect(!input.given() || input.is_list(), "a list of items"));
  if (input.given()) ask.input.emplace();
  for (size_t i = 0; i < input.size(); ++i) {
    PARLEY_ASSIGN_OR_RETURN(ask.input->emplace_back(), ReadItem(input.Item(i)));
  }
  return ReadResponseSettings(response, event.update.response);
}

// `action` follows "conversation.item.".
absl::StatusOr<voice::Command> ReadEdit(std::string_view action, const Field& root) {
  if (action == "create") {
    voice::AddItem addition;
    PARLEY_ASSIGN_OR_RETURN(addition.item, ReadItem(root["item"]));
    const Field previous = root["previous_item_id"];
    PARLEY_RETURN_IF_ERROR(CheckId(previous));
    if (!previous.text().empty()) addition.after = previous.text() == "root" ? "" : previous.text();
    return addition;
  }
  PARLEY_RETURN_IF_ERROR(root["item_id"].Expect(root["item_id"].is_text(), "a string"));
  const std::string id(root["item_id"].text());
  if (action == "retrieve") return voice::GetItem{id};
  if (action == "delete") return voice::DeleteItem{id};
  const Field end = root["audio_end_ms"];
  int milliseconds = 0;
  PARLEY_RETURN_IF_ERROR(end.Expect(end.given(), "a whole number"));
  PARLEY_RETURN_IF_ERROR(end.Read(0, std::numeric_limits<int>::max(), milliseconds));
  PARLEY_RETURN_IF_ERROR(root["content_index"].CheckNumber(0, 0, /*whole=*/true));
  return voice::TruncateItem{id, milliseconds / 1000.0};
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
  if (type == "response.cancel") {
    event.response_id = root["response_id"].text();
    return kCancel;
  }
  for (const char* action : {"create", "retrieve", "truncate", "delete"}) {
    if (type != absl::StrCat("conversation.item.", action)) continue;
    PARLEY_ASSIGN_OR_RETURN(event.command, ReadEdit(action, root));
    return kEdit;
  }
  if (type != "session.update" && type != "transcription_session.update" &&
      type != "response.create") {
    return root["type"].Refuse(
        "session.update, transcription_session.update, input_audio_buffer.append, .commit or "
        ".clear, conversation.item.create, .retrieve, .truncate or .delete, or response.create or "
        ".cancel");
  }
  if (text.size() > ClientEvent::kMaxUpdateBytes) {
    return Invalid("the update has more than ", ClientEvent::kMaxUpdateBytes,
                   " bytes; shorten its texts or its tools");
  }
  if (type == "response.create") {
    PARLEY_RETURN_IF_ERROR(ReadResponse(root["response"], event));
    return kRespond;
  }
  PARLEY_RETURN_IF_ERROR(ReadSession(root["session"], event.update));
  if (type == "session.update") return kUpdate;
  event.update.converses = false;
  return kBetaUpdate;
}

}  // namespace

ClientEvent ParseClientEvent(std::string_view text) {
  ClientEvent event;
  const auto type = ReadEvent(text, event);
  if (!type.ok()) return {.id = std::move(event.id), .error = type.status()};
  event.type = *type;
  return event;
}

absl::Status CheckId(const Field& id) {
  return id.Expect(!id.given() || (id.is_text() && id.text().size() <= ClientEvent::kMaxIdBytes),
                   absl::StrCat("a string of at most ", ClientEvent::kMaxIdBytes, " bytes"));
}

}  // namespace parley::frontend::openai
