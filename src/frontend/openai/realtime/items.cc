#include "frontend/openai/realtime/items.h"

#include "absl/strings/str_format.h"
#include "base/random_id.h"
#include "base/status_macros.h"
#include "chat/tools.h"
#include "frontend/openai/field.h"
#include "frontend/openai/realtime/client_event.h"
#include "frontend/openai/text/read_messages.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

absl::StatusOr<std::string> TextOf(const Field& field) {
  PARLEY_RETURN_IF_ERROR(field.Expect(field.is_text(), "a string"));
  return std::string(field.text());
}

absl::StatusOr<Part> ReadPart(const Field& part, bool of_user, FileCounts& files) {
  const std::string_view type = part["type"].text();
  if (type == "input_image" && of_user) return ReadImage(part["image_url"], files);
  const bool is_audio = type == "input_audio" || type == "output_audio" || type == "audio";
  PARLEY_RETURN_IF_ERROR(part["type"].Expect(
      is_audio || type == "input_text" || type == "output_text" || type == "text",
      of_user ? "input_text or input_image" : "input_text or output_text"));
  const Field text = part[is_audio ? "transcript" : "text"];
  PARLEY_RETURN_IF_ERROR(
      text.Expect(text.is_text(),
                  is_audio ? "a string; send audio with input_audio_buffer.append" : "a string"));
  return Part::Text(std::string(text.text()));
}

absl::Status ReadMessage(const Field& item, voice::Item& read) {
  read.role = item["role"].text();
  PARLEY_RETURN_IF_ERROR(
      item["role"].Expect(read.role == "user" || read.role == "assistant" || read.role == "system",
                          "user, assistant or system"));
  const Field content = item["content"];
  PARLEY_RETURN_IF_ERROR(content.Expect(content.is_list(), "a list of parts"));
  FileCounts files;
  for (size_t i = 0; i < content.size(); ++i) {
    PARLEY_ASSIGN_OR_RETURN(read.content.parts.emplace_back(),
                            ReadPart(content.Item(i), read.role == "user", files));
  }
  return absl::OkStatus();
}

std::string PartMembers(const voice::Item& item, const Part& part, Dialect dialect) {
  if (part.kind == Part::Kind::kImage) return R"("type":"input_image")";
  const char* prefix = item.role != "assistant"    ? "input_"
                       : dialect == Dialect::kBeta ? ""
                                                   : "output_";
  return absl::StrCat(R"("type":")", prefix,
                      item.spoken ? R"(audio","transcript":)" : R"(text","text":)",
                      JsonString(part.bytes));
}

}  // namespace

absl::StatusOr<voice::Item> ReadItem(const Field& item) {
  PARLEY_RETURN_IF_ERROR(item.Expect(item.is_object(), "an object"));
  for (const char* key : {"id", "call_id"}) PARLEY_RETURN_IF_ERROR(CheckId(item[key]));
  voice::Item read{.id = std::string(item["id"].text())};
  const std::string_view type = item["type"].text();
  if (type == "message") {
    PARLEY_RETURN_IF_ERROR(ReadMessage(item, read));
  } else if (type == "function_call") {
    read.role = "assistant";
    read.function = item["name"].text();
    PARLEY_RETURN_IF_ERROR(item["name"].Expect(!read.function.empty(), "a function's name"));
    PARLEY_RETURN_IF_ERROR(TextOf(item["arguments"]).status());
    read.content = CallArguments(item["arguments"].json());
    read.call_id = item["call_id"].text();
    if (read.call_id.empty()) read.call_id = RandomId("call_");
  } else if (type == "function_call_output") {
    read.role = "tool";
    PARLEY_ASSIGN_OR_RETURN(read.call_id, TextOf(item["call_id"]));
    PARLEY_ASSIGN_OR_RETURN(read.content, TextOf(item["output"]));
  } else {
    return item["type"].Refuse("message, function_call or function_call_output");
  }
  return read;
}

std::string ItemJson(const voice::Item& item, Dialect dialect, bool in_progress) {
  const std::string head = absl::StrFormat(
      R"({"id":%s,"object":"realtime.item","status":"%s","type":)", JsonString(item.id),
      in_progress     ? "in_progress"
      : item.complete ? "completed"
                      : "incomplete");
  if (item.role == "tool") {
    return absl::StrFormat(R"(%s"function_call_output","call_id":%s,"output":%s})", head,
                           JsonString(item.call_id), JsonString(item.text()));
  }
  if (!item.function.empty()) {
    return absl::StrFormat(R"(%s"function_call","call_id":%s,"name":%s,"arguments":%s})", head,
                           JsonString(item.call_id), JsonString(item.function),
                           JsonString(in_progress ? "" : item.text()));
  }
  const auto members = [&](const Part& part) { return PartMembers(item, part, dialect); };
  return absl::StrFormat(R"(%s"message","role":"%s","content":%s})", head, item.role,
                         in_progress ? "[]" : JsonObjects(item.content.parts, members));
}

std::string TurnJson(std::string_view id, std::string_view transcript_json) {
  return absl::StrFormat(R"({"id":"%s","object":"realtime.item","type":"message",)"
                         R"("status":"completed","role":"user",)"
                         R"("content":[{"type":"input_audio","transcript":%s}]})",
                         id, transcript_json);
}

}  // namespace parley::frontend::openai
