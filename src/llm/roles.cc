#include "llm/roles.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "llm/media/media_item.h"

namespace parley::llm {
namespace {

std::string Marker(size_t index) { return absl::StrCat("PROBE-", index, "-TEXT"); }

// Renders a chat with a letter of `roles` for each message. Empty if one of them is lost.
std::string Probe(std::string_view roles, RenderMessages render) {
  std::vector<Message> messages;
  for (const char role : roles) {
    const char* name = role == 's' ? "system" : role == 'u' ? "user" : "assistant";
    messages.push_back({name, Marker(messages.size())});
  }
  std::string text = render(messages).value_or("");
  for (size_t i = 0; i < roles.size(); ++i) {
    if (!absl::StrContains(text, Marker(i))) return "";
  }
  return text;
}

bool Takes(std::string_view roles, RenderMessages render) { return !Probe(roles, render).empty(); }

// Given tools, Llama 3's template takes the first message for the user's, whatever its role.
bool TakesGreeting(const std::string& before, RenderMessages render) {
  const std::string text = Probe(before + "au", render);
  return !text.empty() && text != Probe(before + "uu", render);
}

void Join(Message& earlier, Message& later) {
  const auto has_content = [](const Message& message) {
    const std::vector<Part>& parts = message.content.parts;
    return parts.size() > 1 || IsMedia(parts[0]) || !parts[0].bytes.empty();
  };
  if (has_content(earlier) && has_content(later)) AppendPart(Part::Text("\n\n"), earlier.content);
  for (const Part& part : later.content.parts) AppendPart(part, earlier.content);
  if (!later.fields.empty()) earlier.fields = std::move(later.fields);
}

// Joins each run of messages with this role, unless the template takes the chat `roles`.
void JoinRuns(std::string_view role, std::string_view roles, RenderMessages render,
              std::vector<Message>& messages) {
  const auto repeats = [&](const Message& earlier, const Message& later) {
    return earlier.role == role && later.role == role &&
           !absl::StrContains(earlier.fields, R"("tool_calls")");
  };
  if (std::ranges::adjacent_find(messages, repeats) == messages.end()) return;
  if (Takes(roles, render)) return;
  std::vector<Message> joined;
  for (Message& message : messages) {
    if (!joined.empty() && repeats(joined.back(), message)) {
      Join(joined.back(), message);
    } else {
      joined.push_back(std::move(message));
    }
  }
  messages = std::move(joined);
}

bool IsSystem(const Message& message) { return message.role == "system"; }

}  // namespace

void AppendPart(const Part& part, Content& content) {
  std::vector<Part>& parts = content.parts;
  if (IsMedia(part)) {
    parts.push_back(part);
  } else if (!part.bytes.empty()) {
    if (parts.empty() || IsMedia(parts.back())) parts.emplace_back();
    parts.back().bytes += part.bytes;
  }
}

std::vector<Message> FitRoles(std::vector<Message> messages, RenderMessages render) {
  if (messages.empty()) return messages;
  // Mistral's template puts the system prompt in the last message, but only if that is the user's.
  const bool keeps_system = IsSystem(messages.front()) &&
                            Takes(messages.back().role == "assistant" ? "sua" : "su", render);
  JoinRuns("system", "ssu", render, messages);

  const auto first = std::ranges::find_if_not(messages, IsSystem);
  const std::span<Message> later(first, messages.end());
  if (std::ranges::any_of(later, IsSystem) && !Takes("uasu", render)) {
    for (Message& message : later) {
      if (IsSystem(message)) message.role = "user";
    }
  }
  const bool has_system = first != messages.begin();
  if (has_system && !keeps_system) {
    for (Message& message : std::span(messages.begin(), first)) message.role = "user";
  } else if (later.empty()
                 ? !Takes("s", render)
                 : first->role == "assistant" && !TakesGreeting(has_system ? "s" : "", render)) {
    messages.insert(first, {"user", ""});
  }

  JoinRuns("user", "uu", render, messages);
  JoinRuns("assistant", "uaau", render, messages);
  return messages;
}

}  // namespace parley::llm
