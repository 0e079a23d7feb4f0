#include <string>
#include <utility>

#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "chat/tools.h"

namespace parley {
namespace {

// The files that no part has taken yet.
struct Files {
  std::span<const std::string_view> images;
  std::span<const std::string_view> audio;
};

absl::Status ReadPart(const Json& part, Files& files, Content& content) {
  PARLEY_ASSIGN_OR_RETURN(const std::string type, StringMember(part, "type", true));
  if (type == "text") {
    PARLEY_ASSIGN_OR_RETURN(std::string text, StringMember(part, "text", true));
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
  const Json& function = MemberOrNull(json, "function");
  PARLEY_ASSIGN_OR_RETURN(call.id, StringMember(json, "id", false));
  PARLEY_ASSIGN_OR_RETURN(call.name, StringMember(function, "name", true));
  call.arguments = CallArguments(MemberOrNull(function, "arguments"));
  return absl::OkStatus();
}

absl::Status ReadTurn(const Json& json, Files& files, ChatTurn& turn) {
  PARLEY_ASSIGN_OR_RETURN(turn.message.role, StringMember(json, "role", true));
  PARLEY_ASSIGN_OR_RETURN(turn.name, StringMember(json, "name", false));
  PARLEY_ASSIGN_OR_RETURN(turn.call_id, StringMember(json, "tool_call_id", false));
  for (const char* key : {"reasoning", "reasoning_content"}) {
    if (MemberOrNull(json, key).is_null()) continue;
    PARLEY_ASSIGN_OR_RETURN(turn.reasoning, StringMember(json, key, true));
  }
  if (const Json& content = MemberOrNull(json, "content"); content.is_array()) {
    for (const Json& part : content) {
      PARLEY_RETURN_IF_ERROR(ReadPart(part, files, turn.message.content));
    }
  } else {
    PARLEY_ASSIGN_OR_RETURN(std::string text, StringMember(json, "content", false));
    if (!text.empty()) turn.message.content = std::move(text);
  }
  const Json& calls = MemberOrNull(json, "tool_calls");
  if (calls.is_null()) return absl::OkStatus();
  if (!calls.is_array() || turn.message.role != "assistant") {
    return Invalid("tool_calls must be a list, in a message of the assistant");
  }
  for (const Json& call : calls) PARLEY_RETURN_IF_ERROR(ReadCall(call, turn.calls.emplace_back()));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<ChatTurn>> ParseMessages(std::string_view json,
                                                    std::span<const std::string_view> images,
                                                    std::span<const std::string_view> audio) {
  PARLEY_RETURN_IF_ERROR(CheckJsonSize("messages", json.size(), Session::kMaxContentBytes));
  PARLEY_ASSIGN_OR_RETURN(const Json list, ParseJson(json, "messages"));
  if (!list.is_array() || list.empty() || list.size() > Chat::kMaxTurns) {
    return Invalid("messages must be a JSON list of 1 to ", Chat::kMaxTurns, " messages");
  }
  std::vector<ChatTurn> turns(list.size());
  Files files{images, audio};
  for (size_t i = 0; i < list.size(); ++i) {
    const absl::Status status = ReadTurn(list[i], files, turns[i]);
    if (!status.ok()) return Invalid("in messages[", i, "], ", status.message());
  }
  if (files.images.empty() && files.audio.empty()) return turns;
  return Invalid(R"(a file has no place in messages; add a part such as {"type": "image"})");
}

}  // namespace parley
