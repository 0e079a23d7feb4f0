#include "frontend/wyoming/events.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "json/json.h"
#include "media/pcm.h"
#include "media/resampler.h"

namespace parley::frontend::wyoming {
namespace {

// Events are parsed on the thread that carries live audio.
constexpr size_t kMaxValues = 8192;

absl::StatusOr<size_t> ReadCount(const Json& object, std::string_view key, size_t most) {
  const Json* value = Member(object, key);
  if (value == nullptr) return 0;
  if (value->is_number_unsigned() && value->get<uint64_t>() <= most) return value->get<size_t>();
  return Invalid("an event's ", key, " must be a whole number from 0 to ", most);
}

std::string TextOf(const Json& object, std::string_view key) {
  const Json* value = Member(object, key);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

absl::StatusOr<AudioFormat> ReadFormat(const Json& data) {
  AudioFormat format;
  PARLEY_ASSIGN_OR_RETURN(format.rate, ReadCount(data, "rate", media::kMaxSampleRate));
  PARLEY_ASSIGN_OR_RETURN(format.width, ReadCount(data, "width", 4));
  PARLEY_ASSIGN_OR_RETURN(format.channels, ReadCount(data, "channels", media::kMaxChannels));
  if (format.rate > 0 && format.width > 0 && format.channels > 0) return format;
  return Invalid("an audio-chunk needs a rate, a width and channels");
}

absl::Status ReadData(const Json& data, Event& event) {
  const Json* voice = event.type.starts_with("synthesize") ? Member(data, "voice") : nullptr;
  const Json& choice = voice != nullptr ? *voice : data;
  event.name = TextOf(choice, "name");
  event.language = TextOf(choice, "language");
  event.speaker = TextOf(choice, "speaker");
  event.text_format = TextOf(data, "text_format");
  event.text = TextOf(data, "text");
  for (const char* key : {"transcript_terms", "transcript_names"}) {
    const Json* terms = Member(data, key);
    if (terms == nullptr) continue;
    for (const Json& term : *terms) {
      if (term.is_string()) event.terms.push_back(term.get<std::string>());
    }
  }
  if (event.type == "audio-chunk") {
    PARLEY_ASSIGN_OR_RETURN(event.format, ReadFormat(data));
  }
  return absl::OkStatus();
}

// The data follows the line, because clients limit a line's length.
std::string Frame(std::string_view type, const Json& data, std::string_view payload = {}) {
  const std::string text = JsonText(data);
  Json head = {{"type", type}, {"data_length", text.size()}};
  if (!payload.empty()) head["payload_length"] = payload.size();
  return absl::StrCat(JsonText(head), "\n", text, payload);
}

Json Artifact(std::string_view name, std::string_view description) {
  return {{"name", name},
          {"description", description},
          {"attribution", {{"name", "Parley"}, {"url", ""}}},
          {"installed", true},
          {"version", nullptr}};
}

// None without models, since Home Assistant would offer a service that cannot work.
Json Programs(std::string_view description, const char* key, const std::vector<ModelInfo>& models) {
  Json program = Artifact("parley", description);
  for (const ModelInfo& model : models) {
    Json entry = Artifact(model.name, model.name);
    entry["languages"] = model.languages;
    for (const std::string& name : model.speakers) entry["speakers"].push_back({{"name", name}});
    program[key].push_back(std::move(entry));
  }
  return models.empty() ? Json::array() : Json::array({std::move(program)});
}

}  // namespace

absl::StatusOr<std::optional<Event>> TakeEvent(std::string_view& input, size_t max_payload_bytes,
                                               size_t& needed) {
  if (input.size() < needed) return std::nullopt;
  const size_t line_end = input.substr(0, kMaxJsonBytes).find('\n');
  if (line_end == std::string_view::npos) {
    if (input.size() < kMaxJsonBytes) return std::nullopt;
    return Invalid("an event's first line has more than ", kMaxJsonBytes, " bytes");
  }
  PARLEY_ASSIGN_OR_RETURN(
      const Json head,
      ParseJsonObject(input.substr(0, line_end), "an event's first line", {.values = kMaxValues}));
  Event event{.type = TextOf(head, "type")};
  if (event.type.empty()) return Invalid("an event has no type");
  PARLEY_ASSIGN_OR_RETURN(const size_t data_bytes, ReadCount(head, "data_length", kMaxJsonBytes));
  PARLEY_ASSIGN_OR_RETURN(const size_t payload_bytes,
                          ReadCount(head, "payload_length", max_payload_bytes));
  const std::string_view rest = input.substr(line_end + 1);
  needed = line_end + 1 + data_bytes + payload_bytes;
  if (input.size() < needed) return std::nullopt;
  needed = 0;

  const Json* first_data = Member(head, "data");
  Json data = first_data != nullptr && first_data->is_object() ? *first_data : Json::object();
  if (data_bytes > 0) {
    PARLEY_ASSIGN_OR_RETURN(
        const Json more,
        ParseJsonObject(rest.substr(0, data_bytes), "an event's data", {.values = kMaxValues}));
    data.update(more);
  }
  PARLEY_RETURN_IF_ERROR(ReadData(data, event));
  event.payload = rest.substr(data_bytes, payload_bytes);
  input = rest.substr(data_bytes + payload_bytes);
  return event;
}

std::string InfoEvent(const std::vector<ModelInfo>& models, const std::vector<ModelInfo>& voices) {
  Json tts = Programs("Parley speech output", "voices", voices);
  for (Json& program : tts) program["supports_synthesize_streaming"] = true;
  return Frame("info",
               {{"asr", Programs("Parley speech recognition", "models", models)}, {"tts", tts}});
}

std::string AudioEvent(std::string_view type, int rate, std::string_view payload) {
  return Frame(type, {{"rate", rate}, {"width", 2}, {"channels", 1}}, payload);
}

std::string EmptyEvent(std::string_view type) { return Frame(type, Json::object()); }

std::string TranscriptEvent(std::string_view text, std::string_view language) {
  Json data = {{"text", text}};
  if (!language.empty()) data["language"] = language;
  return Frame("transcript", data);
}

std::string PongEvent(std::string_view text) {
  return Frame("pong", {{"text", text.empty() ? Json() : Json(text)}});
}

std::string ErrorEvent(const absl::Status& status) {
  return Frame("error", {{"text", status.message()},
                         {"code", absl::AsciiStrToLower(absl::StatusCodeToString(status.code()))}});
}

}  // namespace parley::frontend::wyoming
