#include "frontend/console/stream_messages.h"

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "json/json.h"
#include "json/text.h"

namespace parley::frontend {
namespace {

constexpr size_t kMaxOpeningBytes = size_t{4} << 20;
constexpr size_t kMaxOpBytes = 1024;
constexpr size_t kMaxMessages = 200;

absl::StatusOr<std::vector<voice::Item>> ReadMessages(const Json& list) {
  if (list.size() > kMaxMessages)
    return Invalid("there are more than ", kMaxMessages, " messages; leave out the oldest");
  std::vector<voice::Item> items;
  for (const Json& message : list) {
    const Json* role = Member(message, "role");
    const Json* content = Member(message, "content");
    if (role == nullptr || (*role != "user" && *role != "assistant") || content == nullptr ||
        !content->is_string()) {
      return Invalid(
          "each of the messages must have the role user or assistant, and a string as "
          "its content");
    }
    items.push_back({.role = PlainText(*role), .content = PlainText(*content)});
  }
  return items;
}

}  // namespace

absl::StatusOr<StreamOpening> ParseStreamOpening(std::string_view text) {
  if (text.size() > kMaxOpeningBytes) {
    return Invalid("the first message is longer than ", kMaxOpeningBytes, " bytes; shorten it");
  }
  PARLEY_ASSIGN_OR_RETURN(const Json message, ParseJsonObject(text, "the first message"));
  StreamOpening opening;
  for (const auto& [key, value] : message.items()) {
    if (value.is_null()) continue;
    if (key == "model" && value.is_string()) {
      opening.model = PlainText(value);
    } else if (key == "parameters" && value.is_object()) {
      for (const auto& [name, parameter] : value.items()) {
        if (!parameter.is_null()) opening.parameters.emplace_back(name, PlainText(parameter));
      }
    } else if (key == "sampling_parameters" && value.is_object()) {
      opening.sampling_json = PlainText(value);
    } else if (key == "messages" && value.is_array()) {
      PARLEY_ASSIGN_OR_RETURN(opening.messages, ReadMessages(value));
    } else {
      return Invalid(
          "the first message has the ", value.type_name(), " ", Quote(key),
          ", but takes only the string model, the list messages, and the objects parameters and "
          "sampling_parameters");
    }
  }
  return opening;
}

absl::StatusOr<StreamOp> ParseStreamOp(std::string_view text) {
  if (text.size() <= kMaxOpBytes) {
    PARLEY_ASSIGN_OR_RETURN(const Json message, ParseJsonObject(text, "a text message"));
    const Json* op = Member(message, "op");
    const std::string name = op == nullptr ? "" : PlainText(*op);
    if (name == "finalize") return StreamOp::kFinalize;
    if (name == "cancel") return StreamOp::kCancel;
    if (name == "end") return StreamOp::kEnd;
  }
  return Invalid(R"(a later text message must be {"op": "finalize"}, "cancel" or "end"; )",
                 "send audio as binary messages");
}

void CloseWithError(WebSocket& socket, const absl::Status& status) {
  socket.Send(absl::StrCat(R"({"code":")", absl::StatusCodeToString(status.code()), R"(","error":)",
                           JsonString(status.message()), "}"));
  socket.Close(status);
}

}  // namespace parley::frontend
