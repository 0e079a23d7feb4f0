#include "frontend/openai/responses/read_request.h"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "frontend/openai/field.h"
#include "frontend/openai/responses/read_items.h"
#include "frontend/openai/responses/read_tools.h"
#include "frontend/openai/text/read_request.h"
#include "serving/chat/sampling.h"

namespace parley::frontend::openai {
namespace {

constexpr size_t kMaxMetadataKeys = 16;
constexpr size_t kMaxMetadataBytes = 64 << 10;

// The keys beside the sampling keys.
constexpr auto kKeys = std::to_array<std::string_view>(
    {"model", "input", "instructions", "previous_response_id", "stream", "store", "background",
     "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning", "max_output_tokens",
     "top_logprobs", "include", "truncation", "metadata", "chat_template_kwargs"});

// Keys that could not change an answer. Only hosted tools count towards max_tool_calls.
constexpr auto kIgnoredKeys = std::to_array<std::string_view>(
    {"user", "safety_identifier", "service_tier", "stream_options", "max_tool_calls",
     "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "storage_routing",
     "client_metadata"});

constexpr auto kRemedies = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"conversation", "use previous_response_id"},
     {"prompt", "send its text as instructions"},
     {"context_management", "set truncation to auto"},
     {"messages", "use input"},
     {"response_format", "use text.format"},
     {"max_tokens", "use max_output_tokens"},
     {"logprobs", "add message.output_text.logprobs to include"},
     {"n", "send a request for each answer"}});

absl::Status CheckKey(std::string_view key) {
  for (const auto& [refused, remedy] : kRemedies) {
    if (key == refused) return Unsupported(key, remedy);
  }
  const bool known = std::ranges::count(kKeys, key) + std::ranges::count(kIgnoredKeys, key) > 0;
  return known || serving::IsSamplingKey(key) ? absl::OkStatus() : Unsupported(key);
}

absl::Status CheckChoice(const Field& field, std::initializer_list<std::string_view> choices) {
  if (!field.given() || std::ranges::count(choices, field.text()) > 0) return absl::OkStatus();
  return field.Refuse("one of " + absl::StrJoin(choices, ", "));
}

absl::Status CheckMetadata(const Field& metadata) {
  if (!metadata.given()) return absl::OkStatus();
  return metadata.Expect(metadata.is_object() && metadata.size() <= kMaxMetadataKeys &&
                             std::ranges::all_of(metadata.json(), &Json::is_string) &&
                             JsonText(metadata.json()).size() <= kMaxMetadataBytes,
                         absl::StrCat("an object of up to ", kMaxMetadataKeys, " strings and ",
                                      kMaxMetadataBytes, " bytes"));
}

absl::Status ReadOptions(const Field& body, ResponseRequest& read) {
  for (const char* key : {"model", "instructions", "previous_response_id"}) {
    PARLEY_RETURN_IF_ERROR(body[key].CheckText());
  }
  for (const char* key : {"text", "reasoning", "chat_template_kwargs"}) {
    PARLEY_RETURN_IF_ERROR(body[key].CheckObject());
  }
  read.model = body["model"].text();
  PARLEY_RETURN_IF_ERROR(body["stream"].Read(read.stream));
  PARLEY_RETURN_IF_ERROR(body["store"].Read(read.store));
  bool background = false;
  PARLEY_RETURN_IF_ERROR(body["background"].Read(background));
  if (background) return Unsupported("background", "stream the response instead");
  PARLEY_RETURN_IF_ERROR(CheckChoice(body["truncation"], {"auto", "disabled"}));
  read.truncate = body["truncation"].text() == "auto";
  PARLEY_RETURN_IF_ERROR(CheckChoice(body["text"]["verbosity"], {"low", "medium", "high"}));
  PARLEY_RETURN_IF_ERROR(CheckChoice(body["reasoning"]["effort"],
                                     {"none", "minimal", "low", "medium", "high", "xhigh", "max"}));
  return CheckMetadata(body["metadata"]);
}

// The chat API's response_format.
absl::StatusOr<Json> NestFormat(const Field& format) {
  if (!format.given()) return Json();
  PARLEY_RETURN_IF_ERROR(format.CheckObject());
  const std::string_view type = format["type"].text();
  PARLEY_RETURN_IF_ERROR(
      format["type"].Expect(type == "text" || type == "json_object" || type == "json_schema",
                            "text, json_object or json_schema"));
  if (type != "json_schema") return Json{{"type", type}};
  PARLEY_RETURN_IF_ERROR(format["schema"].Expect(format["schema"].is_object(), "a JSON Schema"));
  PARLEY_RETURN_IF_ERROR(format["name"].CheckText());
  PARLEY_RETURN_IF_ERROR(format["description"].CheckText());
  bool strict = false;
  PARLEY_RETURN_IF_ERROR(format["strict"].Read(strict));
  return Json{{"type", type}, {"json_schema", format.json()}};
}

absl::StatusOr<DecodeOptions> ReadDecodeOptions(Json& json, std::string& constraint_param) {
  const Field body(&json, Field::Api::kText);
  PARLEY_ASSIGN_OR_RETURN(json["response_format"], NestFormat(body["text"]["format"]));
  PARLEY_ASSIGN_OR_RETURN(DecodeOptions decode, ReadSampling(body, constraint_param));
  if (constraint_param == "response_format") constraint_param = "text.format";
  int most = 0;
  PARLEY_RETURN_IF_ERROR(body["max_output_tokens"].Read(1, std::numeric_limits<int>::max(), most));
  if (most > 0) decode.max_tokens = most;
  int rivals = 0;
  PARLEY_RETURN_IF_ERROR(body["top_logprobs"].Read(0, DecodeOptions::kMaxAlternatives, rivals));
  // Whatever else it can name is always there, or belongs to a hosted tool.
  const Field include = body["include"];
  PARLEY_RETURN_IF_ERROR(include.Expect(!include.given() || include.is_list(), "a list"));
  for (size_t i = 0; i < include.size(); ++i) {
    if (include.Item(i).text() == "message.output_text.logprobs") decode.log_probabilities = rivals;
  }
  return decode;
}

// Agents count on the model to see their schema. With only the grammar, it would miss the fields'
// descriptions, and would take another call for the only way to go on.
std::string Instructions(const Field& body) {
  std::string text(body["instructions"].text());
  const Field format = body["text"]["format"];
  if (format["type"].text() != "json_schema") return text;
  absl::StrAppend(&text, text.empty() ? "" : "\n\n", "Give your answer as JSON with this schema:\n",
                  JsonText(format["schema"].json()));
  if (format["description"].given()) absl::StrAppend(&text, "\n", format["description"].text());
  return text;
}

absl::Status ReadConversation(const Field& body, ResponseStore& store, const std::string& owner,
                              Chat& chat, ResponseRequest& read) {
  // Instructions are no item, so a later response does not inherit them.
  if (std::string text = Instructions(body); !text.empty()) {
    chat.turns.push_back({.message = {.role = "system", .content = std::move(text)}});
  }
  ItemReader reader(store, owner, chat);
  if (const Field id = body["previous_response_id"]; id.given()) {
    const auto previous = store.Find(owner, id.text());
    if (!previous.ok()) {
      return WithCode(Blame("previous_response_id", Invalid(previous.status().message())),
                      "previous_response_not_found");
    }
    for (const ItemPtr& item : (*previous)->items) PARLEY_RETURN_IF_ERROR(reader.AddStored(item));
  }
  PARLEY_RETURN_IF_ERROR(reader.AddInput(body["input"]));
  PARLEY_RETURN_IF_ERROR(body["input"].Expect(!chat.turns.empty(), "a string or some messages"));
  read.items = std::move(reader.items());
  read.request.bytes += reader.bytes();
  return absl::OkStatus();
}

// The object with only those keys, which have been checked.
Json Only(const Field& object, std::initializer_list<const char*> keys) {
  Json kept = Json::object();
  for (const char* key : keys) kept[key] = object[key].given() ? object[key].json() : Json();
  return kept;
}

std::string Settings(const Field& body, const ResponseRequest& read, bool parallel_calls) {
  const auto given_or = [](const Field& field, const Json& usual) {
    return field.given() ? field.json() : usual;
  };
  Json settings = Only(body, {"instructions", "previous_response_id", "max_output_tokens",
                              "temperature", "top_p", "top_logprobs"});
  Json& tools = settings["tools"] = Json::array();
  for (size_t i = 0; i < body["tools"].size(); ++i) {
    tools.push_back(
        Only(body["tools"].Item(i), {"type", "name", "description", "parameters", "strict"}));
  }
  settings["tool_choice"] = given_or(body["tool_choice"], "auto");
  settings["parallel_tool_calls"] = parallel_calls;
  Json format = given_or(body["text"]["format"], {{"type", "text"}});
  if (format["type"] == "json_schema" && format["name"].is_null()) format["name"] = "response";
  settings["text"] = {{"format", std::move(format)},
                      {"verbosity", given_or(body["text"]["verbosity"], "medium")}};
  settings["reasoning"] = Only(body["reasoning"], {"effort"});
  settings["metadata"] = given_or(body["metadata"], Json::object());
  settings["truncation"] = read.truncate ? "auto" : "disabled";
  settings["store"] = read.store;
  settings["background"] = false;
  const std::string text = JsonText(settings);
  return text.substr(1, text.size() - 2);
}

}  // namespace

absl::StatusOr<ResponseRequest> ReadResponseRequest(std::string_view text, ResponseStore& store,
                                                    const std::string& owner) {
  PARLEY_ASSIGN_OR_RETURN(Json json, ParseJsonObject(text, "the body"));
  for (const auto& item : json.items()) {
    if (!item.value().is_null()) PARLEY_RETURN_IF_ERROR(CheckKey(item.key()));
  }
  const Field body(&json, Field::Api::kText);
  ResponseRequest read;
  PARLEY_RETURN_IF_ERROR(ReadOptions(body, read));
  read.store &= store.enabled();

  // Only the pieces of a stream tell the order of an answer's items, and which tokens are whose.
  auto& generation = read.request.body.emplace<serving::Generation>();
  generation.stream = true;
  PARLEY_ASSIGN_OR_RETURN(generation.decode, ReadDecodeOptions(json, read.constraint_param));
  if (const Field variables = body["chat_template_kwargs"]; variables.given()) {
    generation.session.template_variables = JsonText(variables.json());
  }
  Chat& chat = generation.chat.emplace();
  chat.reasoning_effort = body["reasoning"]["effort"].text();
  PARLEY_RETURN_IF_ERROR(body["parallel_tool_calls"].Read(chat.parallel_calls));
  const bool parallel_calls = chat.parallel_calls;
  PARLEY_RETURN_IF_ERROR(ReadFlatTools(body["tools"], body["tool_choice"], chat));
  if (!chat.tools.empty() && read.constraint_param.empty()) read.constraint_param = "tools";
  PARLEY_RETURN_IF_ERROR(ReadConversation(body, store, owner, chat, read));

  read.settings = Settings(body, read, parallel_calls);
  read.request.bytes += read.settings.size();
  if (read.store) {
    PARLEY_RETURN_IF_ERROR(Blame("store", store.CheckRoom(owner, read.request.bytes)));
  }
  return read;
}

}  // namespace parley::frontend::openai
