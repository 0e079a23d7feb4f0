#include "frontend/openai/responses/read_tools.h"

#include <string_view>
#include <utility>

#include "base/status_macros.h"
#include "frontend/openai/field.h"
#include "frontend/openai/text/read_messages.h"

namespace parley::frontend::openai {
namespace {

// The chat API's form of a tool, which is also the one that chat templates expect.
absl::StatusOr<Json> Nest(const Field& tool) {
  PARLEY_RETURN_IF_ERROR(tool.Expect(tool.is_object(), "an object with a type"));
  PARLEY_RETURN_IF_ERROR(tool["type"].Expect(tool["type"].text() == "function",
                                             "function, since no other kind of tool is supported"));
  PARLEY_RETURN_IF_ERROR(tool["name"].Expect(tool["name"].is_text(), "the function's name"));
  Json function = Json::object();
  for (const char* key : {"name", "description", "parameters", "strict"}) {
    if (tool[key].given()) function[key] = tool[key].json();
  }
  return Json{{"type", "function"}, {"function", std::move(function)}};
}

absl::StatusOr<Json> NestAll(const Field& tools) {
  PARLEY_RETURN_IF_ERROR(tools.Expect(!tools.given() || tools.is_list(), "a list"));
  Json list = Json::array();
  for (size_t i = 0; i < tools.size(); ++i) {
    PARLEY_ASSIGN_OR_RETURN(Json tool, Nest(tools.Item(i)));
    list.push_back(std::move(tool));
  }
  return list;
}

absl::StatusOr<Json> NestChoice(const Field& choice) {
  if (!choice.given()) return Json("auto");
  if (!choice.is_object()) {
    const std::string_view mode = choice.text();
    PARLEY_RETURN_IF_ERROR(
        choice.Expect(mode == "none" || mode == "auto" || mode == "required",
                      "none, auto, required, or an object that names a function"));
    return Json(choice.json());
  }
  if (choice["type"].text() != "allowed_tools") return Nest(choice);
  const Field mode = choice["mode"];
  PARLEY_RETURN_IF_ERROR(
      mode.Expect(mode.text() == "auto" || mode.text() == "required", "auto or required"));
  PARLEY_RETURN_IF_ERROR(choice["tools"].Expect(choice["tools"].is_list(), "a list"));
  PARLEY_ASSIGN_OR_RETURN(Json allowed, NestAll(choice["tools"]));
  return Json{{"type", "allowed_tools"},
              {"allowed_tools", {{"mode", mode.json()}, {"tools", std::move(allowed)}}}};
}

}  // namespace

absl::Status ReadFlatTools(const Field& tools, const Field& choice, Chat& chat) {
  Json nested = Json::object();
  PARLEY_ASSIGN_OR_RETURN(nested["tools"], NestAll(tools));
  PARLEY_ASSIGN_OR_RETURN(nested["tool_choice"], NestChoice(choice));
  chat.tools.clear();
  chat.allowed_tools.reset();
  PARLEY_RETURN_IF_ERROR(ReadTools(Field(&nested, Field::Api::kText), chat));
  // Unless a tool opts out, its calls are held to as much of its schema as a grammar can say.
  for (size_t i = 0; i < chat.tools.size(); ++i) {
    chat.tools[i].strict |= !tools.Item(i)["strict"].given();
  }
  return absl::OkStatus();
}

}  // namespace parley::frontend::openai
