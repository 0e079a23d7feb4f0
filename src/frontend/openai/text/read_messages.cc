#include "frontend/openai/text/read_messages.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "chat/tools.h"
#include "frontend/openai/field.h"
#include "parley/engine.h"
#include "serving/parameter_value.h"

namespace parley::frontend::openai {
namespace {

absl::StatusOr<Part> ReadFile(const Field& field, std::string_view base64, Part::Kind kind,
                              FileCounts& counts) {
  if (counts[kind]++ == Session::kMaxMedia) {
    return field.Fault(
        absl::StrCat("is past the limit of ", Session::kMaxMedia, " files; send fewer"));
  }
  Part part{.kind = kind};
  if (absl::Base64Unescape(base64, &part.bytes) && !part.bytes.empty()) return part;
  return field.Fault("does not hold a file in base64; encode the file's bytes");
}

absl::StatusOr<Part> ReadPart(const Field& part, std::string_view role, FileCounts& counts) {
  PARLEY_RETURN_IF_ERROR(part.Expect(part.is_object(), "an object with a type"));
  const std::string_view type = part["type"].text();
  if (type == "text" || (type == "refusal" && role == "assistant")) {
    const Field text = part[type];
    PARLEY_RETURN_IF_ERROR(text.Expect(text.is_text(), "a string"));
    return Part::Text(std::string(text.text()));
  }
  const bool is_image = type == "image_url";
  PARLEY_RETURN_IF_ERROR(
      part["type"].Expect(role == "user" && (is_image || type == "input_audio"),
                          role == "user" ? "text, image_url or input_audio"
                                         : "text, since only the user's messages hold media"));

  if (is_image) return ReadImage(part[type], counts);
  const Field data = part[type]["data"];
  PARLEY_RETURN_IF_ERROR(data.Expect(data.is_text(), "a file in base64"));
  return ReadFile(data, data.text(), Part::Kind::kAudio, counts);
}

absl::Status ReadText(const Field& field, bool required, std::string& text) {
  text = field.text();
  return field.Expect(field.is_text() || (!required && !field.given()), "a string");
}

absl::Status ReadCalls(const Field& calls, std::vector<ToolCall>& read) {
  PARLEY_RETURN_IF_ERROR(calls.Expect(calls.is_list(), "a list"));
  for (size_t i = 0; i < calls.size(); ++i) {
    const Field call = calls.Item(i);
    const Field type = call["type"];
    PARLEY_RETURN_IF_ERROR(type.Expect(!type.given() || type.text() == "function", "function"));
    ToolCall& copy = read.emplace_back();
    const Field arguments = call["function"]["arguments"];
    PARLEY_RETURN_IF_ERROR(ReadText(call["id"], true, copy.id));
    PARLEY_RETURN_IF_ERROR(ReadText(call["function"]["name"], true, copy.name));
    PARLEY_RETURN_IF_ERROR(arguments.Expect(arguments.is_text(), "a string"));
    copy.arguments = CallArguments(arguments.json());
  }
  return absl::OkStatus();
}

// Clients send back the messages that they got, so keys that mean nothing here are passed over.
absl::Status ReadMessage(const Field& message, FileCounts& counts, ChatTurn& turn) {
  PARLEY_RETURN_IF_ERROR(message.Expect(message.is_object(), "an object with a role"));
  std::string_view role = message["role"].text();
  if (role == "developer") role = "system";
  PARLEY_RETURN_IF_ERROR(message["role"].Expect(
      role == "system" || role == "user" || role == "assistant" || role == "tool",
      "system, developer, user, assistant or tool"));
  turn.message.role = role;
  PARLEY_RETURN_IF_ERROR(ReadText(message["name"], false, turn.name));
  if (role == "tool") {
    PARLEY_RETURN_IF_ERROR(ReadText(message["tool_call_id"], true, turn.call_id));
  }
  for (const char* key : {"reasoning", "reasoning_content"}) {
    if (role != "assistant" || !message[key].given()) continue;
    PARLEY_RETURN_IF_ERROR(ReadText(message[key], true, turn.reasoning));
  }
  for (const char* key : {"audio", "function_call"}) {
    if (message[key].given()) return message[key].Fault("is not supported; leave it out");
  }
  if (const Field calls = message["tool_calls"]; calls.given()) {
    if (role != "assistant") return calls.Fault("belongs in a message of the assistant");
    PARLEY_RETURN_IF_ERROR(ReadCalls(calls, turn.calls));
  }
  const Field content = message["content"];
  if (!content.is_list()) {
    if (!content.text().empty()) turn.message.content = std::string(content.text());
    return content.Expect(content.is_text() || (role == "assistant" && !content.given()),
                          "a string or a list of parts");
  }

  for (size_t i = 0; i < content.size(); ++i) {
    PARLEY_ASSIGN_OR_RETURN(Part part, ReadPart(content.Item(i), role, counts));
    if (!part.bytes.empty()) turn.message.content.parts.push_back(std::move(part));
  }
  return absl::OkStatus();
}

size_t TextBytes(const ChatTurn& turn) {
  size_t bytes = turn.name.size() + turn.reasoning.size() + turn.call_id.size();
  for (const Part& part : turn.message.content.parts) {
    if (part.kind == Part::Kind::kText) bytes += part.bytes.size();
  }
  for (const ToolCall& call : turn.calls) {
    bytes += call.id.size() + call.name.size() + call.arguments.size();
  }
  return bytes;
}

absl::Status AddName(const Field& tool, std::vector<std::string>& names) {
  PARLEY_RETURN_IF_ERROR(tool["type"].Expect(tool["type"].text() == "function", "function"));
  const Field name = tool["function"]["name"];
  names.emplace_back(name.text());
  return name.Expect(name.is_text(), "a tool's name");
}

}  // namespace

absl::StatusOr<Part> ReadImage(const Field& image, FileCounts& counts) {
  const Field url = image.is_text() ? image : image["url"];
  PARLEY_RETURN_IF_ERROR(url.Expect(url.is_text(), "a data: URL"));
  const std::string_view text = url.text();
  const size_t comma = text.find(',');
  if (!absl::StartsWithIgnoreCase(text, "data:") || comma == std::string_view::npos ||
      !absl::EndsWithIgnoreCase(text.substr(0, comma), ";base64")) {
    return url.Fault(
        "must hold the image itself, as in data:image/png;base64,iVBOR...; the server fetches no "
        "URL");
  }
  return ReadFile(url, text.substr(comma + 1), Part::Kind::kImage, counts);
}

absl::Status ReadMessages(const Field& messages, Chat& chat) {
  PARLEY_RETURN_IF_ERROR(
      messages.Expect(messages.is_list() && messages.size() > 0, "a list of one or more messages"));
  if (messages.size() > Chat::kMaxTurns) {
    return messages.Fault(
        absl::StrCat("is past the limit of ", Chat::kMaxTurns, " messages; send fewer"));
  }
  FileCounts counts;
  size_t bytes = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    PARLEY_RETURN_IF_ERROR(ReadMessage(messages.Item(i), counts, chat.turns.emplace_back()));
    bytes += TextBytes(chat.turns.back());
  }
  return Blame("messages", CheckJsonSize("messages", bytes, Session::kMaxContentBytes));
}

absl::Status ReadTools(const Field& body, Chat& chat) {
  const Field tools = body["tools"];
  PARLEY_RETURN_IF_ERROR(tools.Expect(!tools.given() || tools.is_list(), "a list"));
  PARLEY_RETURN_IF_ERROR(body["parallel_tool_calls"].Read(chat.parallel_calls));
  const Field choice = body["tool_choice"];
  std::string_view mode = choice.given() ? choice.text() : "auto";

  if (choice["type"].text() == "allowed_tools") {
    const Field allowed = choice["allowed_tools"]["tools"];
    PARLEY_RETURN_IF_ERROR(allowed.Expect(allowed.is_list(), "a list"));
    std::vector<std::string>& names = chat.allowed_tools.emplace();
    for (size_t i = 0; i < allowed.size(); ++i)
      PARLEY_RETURN_IF_ERROR(AddName(allowed.Item(i), names));
    const Field given = choice["allowed_tools"]["mode"];
    mode = given.text();
    PARLEY_RETURN_IF_ERROR(given.Expect(mode == "auto" || mode == "required", "auto or required"));
  } else if (choice.is_object()) {
    PARLEY_RETURN_IF_ERROR(AddName(choice, chat.allowed_tools.emplace()));
    mode = "required";
    chat.parallel_calls = false;
  }
  PARLEY_RETURN_IF_ERROR(choice.Expect(mode == "none" || mode == "auto" || mode == "required",
                                       "none, auto, required, or an object that names a function"));
  chat.call_required = mode == "required";
  if (mode != "none" && tools.given()) {
    PARLEY_ASSIGN_OR_RETURN(chat.tools, parley::ReadTools(tools.json()));
  }
  return absl::OkStatus();
}

}  // namespace parley::frontend::openai
