#include "llm/tool_format.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "absl/strings/match.h"

namespace parley::llm {
namespace {

// The engine drops control tokens from an answer, so a tool call must be made of plain ones.
bool HasAsText(const text::Prompt& prompt, std::string_view text) {
  const size_t at = prompt.text.find(text);
  return at != std::string::npos &&
         std::ranges::none_of(prompt.controls, [&](const text::ControlRange& control) {
           return control.end > at && control.begin < at + text.size();
         });
}

}  // namespace

ToolFormat FindToolFormat(const text::ChatTemplate& chat_template) {
  const std::array<text::ChatMessage, 3> messages = {{
      {"user", "Hello"},
      {"assistant", "",
       R"({"tool_calls":[{"id":"call00001","type":"function",)"
       R"("function":{"name":"probe","arguments":{"a":1}}}]})"},
      {"tool", "PROBE-RESULT", R"({"tool_call_id":"call00001"})"},
  }};
  const auto prompt = chat_template.Render(
      messages, {.variables_json = R"({"tools":[{"type":"function","function":{"name":"probe",)"
                                   R"("description":"PROBE-PURPOSE",)"
                                   R"("parameters":{"type":"object","properties":{}}}}]})"});
  if (!prompt.ok() || !absl::StrContains(prompt->text, "PROBE-PURPOSE") ||
      !absl::StrContains(prompt->text, "PROBE-RESULT")) {
    return ToolFormat::kNone;
  }
  if (HasAsText(*prompt, "<tool_call>\n{\"name\": \"probe\", \"arguments\": {\"a\": 1}}")) {
    return ToolFormat::kTagged;
  }
  return HasAsText(*prompt, "\n{\"name\": \"probe\", \"parameters\": {\"a\": 1}}")
             ? ToolFormat::kBareJson
             : ToolFormat::kNone;
}

}  // namespace parley::llm
