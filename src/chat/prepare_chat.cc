#include "chat/prepare_chat.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "chat/tool_use.h"
#include "json/json.h"

namespace parley {
namespace {

absl::StatusOr<Json> ParseSetting(std::string_view text, std::string_view what) {
  PARLEY_RETURN_IF_ERROR(CheckJsonSize(what, text.size()));
  return ParseJsonObject(text, what);
}

absl::Status AddToolsVariable(std::span<const Tool> tools, std::string& variables) {
  Json others = Json::object();
  if (!variables.empty()) {
    PARLEY_ASSIGN_OR_RETURN(others, ParseSetting(variables, "template_variables"));
  }
  others.erase("tools");
  variables = JsonText(others);
  variables.pop_back();
  const auto describe = [](std::string* list, const Tool& tool) { *list += tool.description; };
  absl::StrAppend(&variables, others.empty() ? "" : ",", R"("tools":[)",
                  absl::StrJoin(tools, ",", describe), "]}");
  return absl::OkStatus();
}

absl::Status KeepAllowedTools(Chat& chat) {
  if (const auto& allowed = chat.allowed_tools) {
    for (const std::string& name : *allowed) {
      if (std::ranges::count(chat.tools, name, &Tool::name) > 0) continue;
      return Invalid("there is no tool ", Quote(name), " to choose; add it to tools");
    }
    std::erase_if(chat.tools,
                  [&](const Tool& tool) { return std::ranges::count(*allowed, tool.name) == 0; });
  }
  if (chat.tools.empty() && chat.call_required) return Invalid("a call is required; give a tool");
  return absl::OkStatus();
}

absl::Status ConstrainCalls(std::span<const Tool> tools, CallRules rules, Constraint& constraint,
                            CallSyntax& syntax) {
  if (const auto* given = std::get_if<JsonSchema>(&constraint)) {
    rules.answer_schema = *given;
  } else if (!std::holds_alternative<std::monostate>(constraint)) {
    return Invalid("regex, choice and grammar leave no room for calls; leave out the tools");
  }
  const bool tagged = rules.format == ToolFormat::kTagged;
  syntax = {.format = rules.format,
            .after_text = tagged && !rules.answer_schema,
            .parallel = rules.parallel};
  for (const Tool& tool : tools) syntax.names.push_back(tool.name);
  // Llama may begin a call with a control token, which a grammar would forbid.
  if (tagged || rules.required || rules.answer_schema ||
      std::ranges::any_of(tools, &Tool::strict)) {
    constraint = CallGrammar(tools, rules);
  }
  return absl::OkStatus();
}

absl::Status CheckContinuable(const ChatTurn& last) {
  if (last.message.role != "assistant") {
    return Invalid("continue_final_message needs the last message to be the assistant's");
  }
  if (last.calls.empty()) return absl::OkStatus();
  return Invalid("a message with tool calls cannot be continued; send their results");
}

}  // namespace

absl::StatusOr<std::optional<CallSyntax>> PrepareChat(const EngineInfo& engine, Chat chat,
                                                      SessionOptions& session,
                                                      DecodeOptions& decode) {
  if (!engine.has_chat_template) {
    return Blame("model",
                 Invalid("this model has no usable chat template; ask for a plain completion"));
  }
  if (!chat.reasoning_effort.empty()) session.reasoning_effort = chat.reasoning_effort;
  if (session.continue_final_message && !chat.turns.empty()) {
    PARLEY_RETURN_IF_ERROR(Blame("continue_final_message", CheckContinuable(chat.turns.back())));
  }
  for (Message& system : session.messages | std::views::reverse) {
    chat.turns.insert(chat.turns.begin(), {.message = std::move(system)});
  }
  session.messages = WriteMessages(std::move(chat.turns), chat.tools, engine.tool_format);
  const bool native = engine.tool_format != ToolFormat::kNone;
  if (native && !chat.tools.empty()) {
    PARLEY_RETURN_IF_ERROR(
        Blame("template_variables", AddToolsVariable(chat.tools, session.template_variables)));
  }

  PARLEY_RETURN_IF_ERROR(Blame("tool_choice", KeepAllowedTools(chat)));
  if (chat.tools.empty()) return std::nullopt;
  const CallRules rules{.format = native ? engine.tool_format : ToolFormat::kTagged,
                        .required = chat.call_required,
                        .parallel = chat.parallel_calls};
  CallSyntax syntax;
  PARLEY_RETURN_IF_ERROR(
      Blame("constraint", ConstrainCalls(chat.tools, rules, decode.constraint, syntax)));
  return syntax;
}

}  // namespace parley
