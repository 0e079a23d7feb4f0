#include "chat/tools.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace parley {
namespace {

constexpr size_t kMaxTools = 128;
constexpr size_t kMaxToolNameBytes = 128;

// Whether `properties` lists all that the arguments need, so that a model is to make up no others.
bool ListsAllProperties(const Json& schema) {
  const Json& properties = MemberOrNull(schema, "properties");
  const auto listed = [&](const Json& name) {
    return name.is_string() && properties.contains(name.get_ref<const std::string&>());
  };
  const auto has = [&](const char* key) { return schema.contains(key); };
  return properties.is_object() && std::ranges::all_of(MemberOrNull(schema, "required"), listed) &&
         std::ranges::none_of(
             std::array{"additionalProperties", "minProperties", "allOf", "anyOf", "oneOf", "$ref"},
             has);
}

absl::Status ReadTool(const Json& json, Tool& tool) {
  const Json& function = MemberOrNull(json, "function");
  if (MemberOrNull(json, "type") != "function" || !function.is_object()) {
    return Invalid(R"(a tool must be {"type": "function", "function": {...}})");
  }
  PARLEY_ASSIGN_OR_RETURN(tool.name, StringMember(function, "name", true));
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  if (tool.name.empty() || tool.name.size() > kMaxToolNameBytes ||
      !std::ranges::all_of(tool.name, plain)) {
    return Invalid("the name is ", Quote(tool.name), ", but must be 1 to ", kMaxToolNameBytes,
                   " letters, digits, dots, hyphens or underscores");
  }
  PARLEY_RETURN_IF_ERROR(StringMember(function, "description", false).status());
  const Json& strict = MemberOrNull(function, "strict");
  if (!strict.is_null() && !strict.is_boolean()) return Invalid("strict must be true or false");
  tool.strict = strict == true;
  Json schema = MemberOrNull(function, "parameters");
  if (schema.is_null() || schema == Json::object()) schema = {{"properties", Json::object()}};
  if (!schema.is_object() || (schema.contains("type") && schema["type"] != "object")) {
    return Invalid("parameters must be the JSON Schema of an object");
  }
  schema["type"] = "object";
  if (ListsAllProperties(schema)) schema["additionalProperties"] = false;
  tool.schema = schema.dump();
  tool.description = json.dump();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Tool>> ReadTools(const Json& list) {
  const auto refuse = [](const auto&... pieces) { return Blame("tools", Invalid(pieces...)); };
  if (!list.is_array() || list.size() > kMaxTools) {
    return refuse("tools must be a JSON list of at most ", kMaxTools, " tools");
  }
  std::vector<Tool> tools;
  size_t bytes = 0;
  for (const Json& item : list) {
    Tool tool;
    if (const absl::Status status = ReadTool(item, tool); !status.ok()) {
      return refuse("in tools[", tools.size(), "], ", status.message());
    }
    if (std::ranges::count(tools, tool.name, &Tool::name) > 0) {
      return refuse("two tools are named ", Quote(tool.name), "; rename one");
    }
    bytes += tool.description.size();
    tools.push_back(std::move(tool));
  }
  PARLEY_RETURN_IF_ERROR(Blame("tools", CheckJsonSize("tools", bytes)));
  return tools;
}

absl::StatusOr<std::vector<Tool>> ParseTools(std::string_view json) {
  PARLEY_RETURN_IF_ERROR(CheckJsonSize("tools", json.size()));
  PARLEY_ASSIGN_OR_RETURN(const Json list, ParseJson(json, "tools"));
  return ReadTools(list);
}

std::string CallArguments(const Json& arguments) {
  std::string text = PlainText(arguments);
  if (arguments.is_null() || text.empty()) return "{}";
  // What a model wrote may have been cut short, and then stays a string.
  const bool whole = text.starts_with('{') && text.find('\0') == text.npos && Json::accept(text);
  return whole ? text : JsonText(arguments);
}

const Json& MemberOrNull(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

absl::StatusOr<std::string> StringMember(const Json& object, std::string_view key, bool required) {
  const Json& value = MemberOrNull(object, key);
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null() && !required) return "";
  return Invalid(key, " must be a string");
}

}  // namespace parley
