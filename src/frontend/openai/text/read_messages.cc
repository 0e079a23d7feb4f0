#include "frontend/openai/text/read_messages.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "frontend/common/requests.h"
#include "frontend/openai/text/field.h"
#include "parley/engine.h"

namespace parley::frontend::openai {
namespace {

struct Media {
  serving::Tensor image{.name = "image", .type = serving::DataType::kBytes, .shape = {0}};
  serving::Tensor audio{.name = "audio", .type = serving::DataType::kBytes, .shape = {0}};
};

absl::Status AddFile(const Field& field, std::string_view base64, serving::Tensor& files) {
  if (std::cmp_equal(files.shape[0]++, Session::kMaxMedia)) {
    return field.Fault(
        absl::StrCat("is past the limit of ", Session::kMaxMedia, " files; send fewer"));
  }
  std::string file;
  if (!absl::Base64Unescape(base64, &file) || file.empty()) {
    return field.Fault("does not hold a file in base64; encode the file's bytes");
  }
  serving::AppendBytesElement(file, files.data);
  return absl::OkStatus();
}

absl::Status AddImage(const Field& image, Media& media) {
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
  return AddFile(url, text.substr(comma + 1), media.image);
}

absl::Status ReadPart(const Field& part, std::string_view role, Media& media, Json& read) {
  PARLEY_RETURN_IF_ERROR(part.Expect(part.is_object(), "an object with a type"));
  const std::string_view type = part["type"].text();
  if (type == "text" || (type == "refusal" && role == "assistant")) {
    const Field text = part[type];
    read["type"] = "text";
    read["text"] = text.text();
    return text.Expect(text.is_text(), "a string");
  }
  const bool is_image = type == "image_url";
  PARLEY_RETURN_IF_ERROR(
      part["type"].Expect(role == "user" && (is_image || type == "input_audio"),
                          role == "user" ? "text, image_url or input_audio"
                                         : "text, since only the user's messages hold media"));
  read["type"] = is_image ? "image" : "audio";
  if (is_image) return AddImage(part[type], media);
  const Field data = part[type]["data"];
  PARLEY_RETURN_IF_ERROR(data.Expect(data.is_text(), "a file in base64"));
  return AddFile(data, data.text(), media.audio);
}

absl::Status CopyText(const Field& object, const char* key, bool required, Json& read) {
  const Field field = object[key];
  if (field.is_text()) read[key] = field.json();
  return field.Expect(field.is_text() || (!required && !field.given()), "a string");
}

absl::Status ReadCalls(const Field& calls, Json& read) {
  PARLEY_RETURN_IF_ERROR(calls.Expect(calls.is_list(), "a list"));
  for (size_t i = 0; i < calls.size(); ++i) {
    const Field call = calls.Item(i);
    const Field type = call["type"];
    PARLEY_RETURN_IF_ERROR(type.Expect(!type.given() || type.text() == "function", "function"));
    Json& copy = read.emplace_back();
    PARLEY_RETURN_IF_ERROR(CopyText(call, "id", true, copy));
    PARLEY_RETURN_IF_ERROR(CopyText(call["function"], "name", true, copy["function"]));
    PARLEY_RETURN_IF_ERROR(CopyText(call["function"], "arguments", true, copy["function"]));
  }
  return absl::OkStatus();
}

// Clients send back the messages that they got, so keys that mean nothing here are passed over.
absl::Status ReadMessage(const Field& message, Media& media, Json& read) {
  PARLEY_RETURN_IF_ERROR(message.Expect(message.is_object(), "an object with a role"));
  std::string_view role = message["role"].text();
  if (role == "developer") role = "system";
  PARLEY_RETURN_IF_ERROR(message["role"].Expect(
      role == "system" || role == "user" || role == "assistant" || role == "tool",
      "system, developer, user, assistant or tool"));
  read["role"] = role;
  PARLEY_RETURN_IF_ERROR(CopyText(message, "name", false, read));
  if (role == "tool") PARLEY_RETURN_IF_ERROR(CopyText(message, "tool_call_id", true, read));
  for (const char* key : {"audio", "function_call"}) {
    if (message[key].given()) return message[key].Fault("is not supported; leave it out");
  }
  if (const Field calls = message["tool_calls"]; calls.given()) {
    if (role != "assistant") return calls.Fault("belongs in a message of the assistant");
    PARLEY_RETURN_IF_ERROR(ReadCalls(calls, read["tool_calls"]));
  }
  const Field content = message["content"];
  if (!content.is_list()) {
    read["content"] = content.text();
    return content.Expect(content.is_text() || (role == "assistant" && !content.given()),
                          "a string or a list of parts");
  }
  Json& parts = read["content"] = Json::array();
  for (size_t i = 0; i < content.size(); ++i) {
    PARLEY_RETURN_IF_ERROR(ReadPart(content.Item(i), role, media, parts.emplace_back()));
  }
  return absl::OkStatus();
}

absl::Status AddName(const Field& tool, Json& names) {
  PARLEY_RETURN_IF_ERROR(tool["type"].Expect(tool["type"].text() == "function", "function"));
  const Field name = tool["function"]["name"];
  names.push_back(name.text());
  return name.Expect(name.is_text(), "a tool's name");
}

}  // namespace

absl::Status ReadMessages(const Field& messages, serving::Request& request) {
  PARLEY_RETURN_IF_ERROR(
      messages.Expect(messages.is_list() && messages.size() > 0, "a list of one or more messages"));
  Media media;
  Json list;
  for (size_t i = 0; i < messages.size(); ++i) {
    PARLEY_RETURN_IF_ERROR(ReadMessage(messages.Item(i), media, list.emplace_back()));
  }
  request.inputs.push_back(BytesInput({}, "messages", JsonText(list)));
  for (serving::Tensor* files : {&media.image, &media.audio}) {
    if (files->shape[0] > 0) request.inputs.push_back(std::move(*files));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ReadTools(const Field& body, serving::Request& request) {
  const Field tools = body["tools"];
  PARLEY_RETURN_IF_ERROR(tools.Expect(!tools.given() || tools.is_list(), "a list"));
  bool parallel = true;
  PARLEY_RETURN_IF_ERROR(body["parallel_tool_calls"].Read(parallel));
  const Field choice = body["tool_choice"];
  std::string_view mode = choice.given() ? choice.text() : "auto";
  Json names;
  if (choice["type"].text() == "allowed_tools") {
    const Field allowed = choice["allowed_tools"]["tools"];
    PARLEY_RETURN_IF_ERROR(allowed.Expect(allowed.is_list(), "a list"));
    names = Json::array();
    for (size_t i = 0; i < allowed.size(); ++i)
      PARLEY_RETURN_IF_ERROR(AddName(allowed.Item(i), names));
    const Field given = choice["allowed_tools"]["mode"];
    mode = given.text();
    PARLEY_RETURN_IF_ERROR(given.Expect(mode == "auto" || mode == "required", "auto or required"));
  } else if (choice.is_object()) {
    PARLEY_RETURN_IF_ERROR(AddName(choice, names));
    mode = "required";
    parallel = false;
  }
  PARLEY_RETURN_IF_ERROR(choice.Expect(mode == "none" || mode == "auto" || mode == "required",
                                       "none, auto, required, or an object that names a function"));
  if (mode == "none") return false;
  if (tools.size() > 0) request.inputs.push_back(BytesInput({}, "tools", JsonText(tools.json())));
  request.parameters.emplace_back("call_required", mode == "required");
  request.parameters.emplace_back("parallel_calls", parallel);
  if (!names.is_null()) request.parameters.emplace_back("allowed_tools", JsonText(names));
  return tools.size() > 0;
}

}  // namespace parley::frontend::openai
