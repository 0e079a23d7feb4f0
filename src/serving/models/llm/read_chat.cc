#include "serving/models/llm/read_chat.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/blame.h"
#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/models/llm/json_input.h"
#include "serving/models/llm/tool_use.h"

namespace parley::serving {
namespace {

constexpr size_t kMaxTools = 128;
constexpr size_t kMaxToolNameBytes = 128;
constexpr size_t kMaxMessages = 1 << 16;

// Null unless it is an object with that member.
const Json& At(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

absl::StatusOr<std::string> TextAt(const Json& object, std::string_view key, bool required) {
  const Json& value = At(object, key);
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null() && !required) return "";
  return Invalid(key, " must be a string");
}

absl::Status Within(std::string_view list, size_t index, const absl::Status& status) {
  return Invalid("in ", list, "[", index, "], ", status.message());
}

// The files that no part has taken yet.
struct Files {
  std::span<const std::string_view> images;
  std::span<const std::string_view> audio;
};

absl::Status ReadPart(const Json& part, Files& files, Content& content) {
  PARLEY_ASSIGN_OR_RETURN(const std::string type, TextAt(part, "type", true));
  if (type == "text") {
    PARLEY_ASSIGN_OR_RETURN(std::string text, TextAt(part, "text", true));
    if (!text.empty()) content.parts.push_back(Part::Text(std::move(text)));
    return absl::OkStatus();
  }
  if (type != "image" && type != "audio") {
    return Invalid("a part has the type ", Quote(type), "; use text, image or audio");
  }
  std::span<const std::string_view>& left = type == "image" ? files.images : files.audio;
  if (left.empty()) return Invalid("the input ", type, " has no file left for a part");
  content.parts.push_back({.kind = type == "image" ? Part::Kind::kImage : Part::Kind::kAudio,
                           .bytes = std::string(left.front())});
  left = left.subspan(1);
  return absl::OkStatus();
}

absl::Status ReadCall(const Json& json, ToolCall& call) {
  const Json& function = At(json, "function");
  PARLEY_ASSIGN_OR_RETURN(call.id, TextAt(json, "id", false));
  PARLEY_ASSIGN_OR_RETURN(call.name, TextAt(function, "name", true));
  const Json& arguments = At(function, "arguments");
  call.arguments = arguments.is_string() ? arguments.get<std::string>() : arguments.dump();
  if (arguments.is_null() || call.arguments.empty()) call.arguments = "{}";
  // What a model wrote may have been cut short, and then stays a string.
  if (!call.arguments.starts_with('{') || call.arguments.find('\0') != std::string::npos ||
      !Json::accept(call.arguments)) {
    call.arguments = arguments.dump();
  }
  return absl::OkStatus();
}

absl::Status ReadTurn(const Json& json, Files& files, ChatTurn& turn) {
  PARLEY_ASSIGN_OR_RETURN(turn.message.role, TextAt(json, "role", true));
  PARLEY_ASSIGN_OR_RETURN(turn.name, TextAt(json, "name", false));
  PARLEY_ASSIGN_OR_RETURN(turn.call_id, TextAt(json, "tool_call_id", false));
  if (const Json& content = At(json, "content"); content.is_array()) {
    for (const Json& part : content) {
      PARLEY_RETURN_IF_ERROR(ReadPart(part, files, turn.message.content));
    }
  } else {
    PARLEY_ASSIGN_OR_RETURN(std::string text, TextAt(json, "content", false));
    if (!text.empty()) turn.message.content = std::move(text);
  }
  const Json& calls = At(json, "tool_calls");
  if (calls.is_null()) return absl::OkStatus();
  if (!calls.is_array() || turn.message.role != "assistant") {
    return Invalid("tool_calls must be a list, in a message of the assistant");
  }
  for (const Json& call : calls) PARLEY_RETURN_IF_ERROR(ReadCall(call, turn.calls.emplace_back()));
  return absl::OkStatus();
}

absl::Status ReadTurns(const ChatInputs& inputs, std::vector<ChatTurn>& turns) {
  Json list;
  PARLEY_RETURN_IF_ERROR(ParseJson("messages", inputs.messages, list, Session::kMaxContentBytes));
  if (!list.is_array() || list.empty() || list.size() > kMaxMessages) {
    return Invalid("messages must be a JSON list of 1 to ", kMaxMessages, " messages");
  }
  Files files{inputs.images, inputs.audio};
  for (size_t i = 0; i < list.size(); ++i) {
    const absl::Status status = ReadTurn(list[i], files, turns.emplace_back());
    if (!status.ok()) return Within("messages", i, status);
  }
  if (files.images.empty() && files.audio.empty()) return absl::OkStatus();
  return Invalid(R"(a file has no place in messages; add a part such as {"type": "image"})");
}

// With free white space, a model can write blanks until it runs out of tokens.
std::string ForGrammar(Json schema, bool strict) {
  schema["x-guidance"] = {{"whitespace_flexible", false},
                          {"item_separator", ", ?"},
                          {"key_separator", ": ?"},
                          {"lenient", !strict}};
  return schema.dump();
}

// Whether `properties` lists all that the arguments need, so that a model is to make up no others.
bool ListsAllProperties(const Json& schema) {
  const Json& properties = At(schema, "properties");
  const auto listed = [&](const Json& name) {
    return name.is_string() && properties.contains(name.get_ref<const std::string&>());
  };
  const auto has = [&](const char* key) { return schema.contains(key); };
  return properties.is_object() && std::ranges::all_of(At(schema, "required"), listed) &&
         std::ranges::none_of(
             std::array{"additionalProperties", "minProperties", "allOf", "anyOf", "oneOf", "$ref"},
             has);
}

absl::Status ReadTool(const Json& json, Tool& tool) {
  const Json& function = At(json, "function");
  if (At(json, "type") != "function" || !function.is_object()) {
    return Invalid(R"(a tool must be {"type": "function", "function": {...}})");
  }
  PARLEY_ASSIGN_OR_RETURN(tool.name, TextAt(function, "name", true));
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  if (tool.name.empty() || tool.name.size() > kMaxToolNameBytes ||
      !std::ranges::all_of(tool.name, plain)) {
    return Invalid("the name is ", Quote(tool.name), ", but must be 1 to ", kMaxToolNameBytes,
                   " letters, digits, dots, hyphens or underscores");
  }
  PARLEY_RETURN_IF_ERROR(TextAt(function, "description", false).status());
  const Json& strict = At(function, "strict");
  if (!strict.is_null() && !strict.is_boolean()) return Invalid("strict must be true or false");
  tool.strict = strict == true;
  Json schema = At(function, "parameters");
  if (schema.is_null() || schema == Json::object()) schema = {{"properties", Json::object()}};
  if (!schema.is_object() || (schema.contains("type") && schema["type"] != "object")) {
    return Invalid("parameters must be the JSON Schema of an object");
  }
  schema["type"] = "object";
  if (ListsAllProperties(schema)) schema["additionalProperties"] = false;
  tool.schema = ForGrammar(std::move(schema), tool.strict);
  tool.description = json.dump();
  return absl::OkStatus();
}

absl::Status ReadTools(std::string_view text, Json& list, std::vector<Tool>& tools) {
  PARLEY_RETURN_IF_ERROR(ParseJson("tools", text, list));
  if (!list.is_array() || list.size() > kMaxTools) {
    return Invalid("tools must be a JSON list of at most ", kMaxTools, " tools");
  }
  for (size_t i = 0; i < list.size(); ++i) {
    Tool tool;
    if (const absl::Status status = ReadTool(list[i], tool); !status.ok()) {
      return Within("tools", i, status);
    }
    if (std::ranges::count(tools, tool.name, &Tool::name) > 0) {
      return Invalid("two tools are named ", Quote(tool.name), "; rename one");
    }
    tools.push_back(std::move(tool));
  }
  return absl::OkStatus();
}

absl::Status KeepAllowed(const ChatInputs& inputs, std::vector<Tool>& tools) {
  if (const auto& allowed = inputs.allowed_tools) {
    for (const std::string& name : *allowed) {
      if (std::ranges::count(tools, name, &Tool::name) > 0) continue;
      return Invalid("there is no tool ", Quote(name), " to choose; add it to tools");
    }
    std::erase_if(tools,
                  [&](const Tool& tool) { return std::ranges::count(*allowed, tool.name) == 0; });
  }
  if (tools.empty() && inputs.call_required) return Invalid("a call is required; give a tool");
  return absl::OkStatus();
}

absl::Status AllowCalls(std::span<const Tool> tools, CallRules rules, LlmRequest& read) {
  Constraint& constraint = read.decode.constraint;
  if (const auto* given = std::get_if<JsonSchema>(&constraint)) {
    Json schema;
    PARLEY_RETURN_IF_ERROR(ParseJsonObject("the JSON Schema", given->text, schema));
    rules.answer_schema = ForGrammar(std::move(schema), true);
  } else if (!std::holds_alternative<std::monostate>(constraint)) {
    return Invalid("regex, choice and grammar leave no room for calls; leave out the tools");
  }
  const bool tagged = rules.format == ToolFormat::kTagged;
  read.calls = {.format = rules.format,
                .after_text = tagged && rules.answer_schema.empty(),
                .parallel = rules.parallel};
  for (const Tool& tool : tools) read.calls->names.push_back(tool.name);
  // Llama may begin a call with a control token, which a grammar would forbid.
  if (tagged || rules.required || !rules.answer_schema.empty() ||
      std::ranges::any_of(tools, &Tool::strict)) {
    constraint = LarkGrammar{CallGrammar(tools, rules)};
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadChat(const ChatInputs& inputs, const EngineInfo& engine, LlmRequest& read) {
  SessionOptions& session = read.session;
  std::vector<ChatTurn> turns;
  turns.reserve(session.messages.size());
  for (Message& system : session.messages) turns.push_back({.message = std::move(system)});
  PARLEY_RETURN_IF_ERROR(Blame("content", ReadTurns(inputs, turns)));
  Json list;
  std::vector<Tool> tools;
  if (inputs.tools) PARLEY_RETURN_IF_ERROR(Blame("tools", ReadTools(*inputs.tools, list, tools)));
  session.messages = WriteMessages(std::move(turns), tools, engine.tool_format);
  session.turn_open = read.op == LlmOp::kGenerate || read.op == LlmOp::kDecode;
  const bool native = engine.tool_format != ToolFormat::kNone;
  if (native && !tools.empty()) {
    Json variables = Json::object();
    if (!session.template_variables.empty()) {
      PARLEY_RETURN_IF_ERROR(
          Blame("template_variables",
                ParseJsonObject("template_variables", session.template_variables, variables)));
    }
    variables["tools"] = std::move(list);
    session.template_variables = variables.dump();
  }
  PARLEY_RETURN_IF_ERROR(Blame("tool_choice", KeepAllowed(inputs, tools)));
  if (tools.empty()) return absl::OkStatus();
  return Blame("constraint",
               AllowCalls(tools,
                          {.format = native ? engine.tool_format : ToolFormat::kTagged,
                           .required = inputs.call_required,
                           .parallel = inputs.parallel_calls},
                          read));
}

}  // namespace parley::serving
