#include "chat/tool_use.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "json/text.h"

namespace parley {
namespace {

std::string Fields(const ChatTurn& turn, std::span<const ToolCall> calls) {
  std::vector<std::string> members;
  if (!turn.name.empty()) members.push_back(R"("name":)" + JsonString(turn.name));
  if (!turn.reasoning.empty()) {
    members.push_back(R"("reasoning_content":)" + JsonString(turn.reasoning));
  }
  if (!turn.call_id.empty()) members.push_back(R"("tool_call_id":)" + JsonString(turn.call_id));
  const auto append = [](std::string* json, const ToolCall& call) {
    absl::StrAppend(json, R"({"id":)", JsonString(call.id),
                    R"(,"type":"function","function":{"name":)", JsonString(call.name),
                    R"(,"arguments":)", call.arguments, "}}");
  };
  if (!calls.empty()) {
    members.push_back(absl::StrCat(R"("tool_calls":[)", absl::StrJoin(calls, ",", append), "]"));
  }
  return members.empty() ? "" : absl::StrCat("{", absl::StrJoin(members, ","), "}");
}

std::vector<Message> WithFields(std::vector<ChatTurn> turns, ToolFormat format) {
  std::vector<Message> messages;
  for (ChatTurn& turn : turns) {
    std::span<const ToolCall> calls = turn.calls;
    // Llama's template takes one call in a message.
    for (; format == ToolFormat::kBareJson && calls.size() > 1; calls = calls.subspan(1)) {
      messages.push_back({.role = turn.message.role, .fields = Fields({}, calls.first(1))});
    }
    turn.message.fields = Fields(turn, calls);
    messages.push_back(std::move(turn.message));
  }
  return messages;
}

void AddText(std::string_view separator, std::string_view text, Content& content) {
  content.parts.push_back(Part::Text(absl::StrCat(content.parts.empty() ? "" : separator, text)));
}

std::string Describe(std::span<const Tool> tools) {
  std::string text = "You can call these functions:\n<tools>\n";
  for (const Tool& tool : tools) absl::StrAppend(&text, tool.description, "\n");
  return text +
         "</tools>\nTo call one, write its name and its arguments as JSON, like this:\n"
         "<tool_call>\n{\"name\": \"the_name\", \"arguments\": {...}}\n</tool_call>\n"
         "Its result then comes in <tool_response> tags. If you need no function, just answer.";
}

std::vector<Message> AsText(std::vector<ChatTurn> turns, std::span<const Tool> tools) {
  if (!tools.empty()) {
    if (turns.empty() || turns.front().message.role != "system") {
      turns.insert(turns.begin(), {.message = {.role = "system"}});
    }
    AddText("\n\n", Describe(tools), turns.front().message.content);
  }
  std::vector<Message> messages;
  bool after_result = false;
  for (ChatTurn& turn : turns) {
    const bool is_result = turn.message.role == "tool";
    // Some templates insist that the user and the assistant take turns.
    const bool joins =
        std::exchange(after_result, is_result) && (is_result || turn.message.role == "user");
    if (!joins) {
      messages.push_back({.role = is_result ? "user" : turn.message.role,
                          .fields = Fields({.name = turn.name, .reasoning = turn.reasoning}, {})});
    }
    Content& content = messages.back().content;
    if (is_result || joins) AddText("\n", is_result ? "<tool_response>\n" : "", content);
    for (Part& part : turn.message.content.parts) content.parts.push_back(std::move(part));
    if (is_result) AddText("", "\n</tool_response>", content);
    for (const ToolCall& call : turn.calls) {
      AddText("\n",
              absl::StrCat("<tool_call>\n{\"name\": ", JsonString(call.name),
                           ", \"arguments\": ", call.arguments, "}\n</tool_call>"),
              content);
    }
  }
  return messages;
}

// The rule `start`, given the rules `call` and `answer`.
std::string StartRule(const CallRules& rules) {
  if (rules.format == ToolFormat::kBareJson) {
    if (rules.required) return "start: call\n";
    if (rules.answer_schema) return "start: call | answer\n";
    return "start: call | TEXT\nTEXT: /\\s*[^{\\s](.|\\n)*/\n";
  }
  if (rules.required) return "start: calls\n";
  if (rules.answer_schema) return "start: calls | answer\n";
  return absl::StrCat(
      rules.parallel ? "start: (opening call)* TEXT\n" : "start: TEXT | opening call\n",
      "opening[lazy]: TEXT \"<tool_call>\"\nTEXT: /(.|\\n)*/\n");
}

}  // namespace

std::vector<Message> WriteMessages(std::vector<ChatTurn> turns, std::span<const Tool> tools,
                                   ToolFormat format) {
  return format == ToolFormat::kNone ? AsText(std::move(turns), tools)
                                     : WithFields(std::move(turns), format);
}

// Lark writes its strings as JSON does.
LarkGrammar CallGrammar(std::span<const Tool> tools, const CallRules& rules) {
  const bool tagged = rules.format == ToolFormat::kTagged;
  LarkGrammar grammar;
  const auto refer = [&](JsonSchema schema) {
    grammar.schemas.push_back(std::move(schema));
    return absl::StrCat(" @schema", grammar.schemas.size() - 1, " ");
  };
  const std::string any_object = refer({R"({"type":"object"})"});
  const auto append = [&](std::string* lark, const Tool& tool) {
    const std::string head = absl::StrCat(tagged ? "\n" : "", R"({"name": ")", tool.name, R"(", ")",
                                          tagged ? "arguments" : "parameters", R"(": )");
    absl::StrAppend(lark, JsonString(head),
                    rules.required || tool.strict ? refer({tool.schema, tool.strict}) : any_object,
                    JsonString(tagged ? "}\n</tool_call>" : "}"));
  };
  grammar.text = absl::StrCat(StartRule(rules), "call: ", absl::StrJoin(tools, " | ", append),
                              "\ncalls: \"<tool_call>\" call",
                              rules.parallel ? " (\"\\n<tool_call>\" call)*\n" : "\n");
  if (rules.answer_schema)
    absl::StrAppend(&grammar.text, "answer:", refer(*rules.answer_schema), "\n");
  return grammar;
}

}  // namespace parley
