#include "frontend/openai/responses/read_items.h"

#include <memory>
#include <utility>

#include "base/random_id.h"
#include "base/status_macros.h"
#include "chat/tools.h"
#include "frontend/openai/field.h"

namespace parley::frontend::openai {
namespace {

// Stored items make a conversation larger than its request.
constexpr size_t kMaxConversationBytes = size_t{128} << 20;
constexpr size_t kMaxIdBytes = 256;

std::string_view TypeOf(const Field& item) {
  if (item["type"].given()) return item["type"].text();
  return item["id"].given() && !item["role"].given() ? "item_reference" : "message";
}

absl::Status ExpectText(const Field& field) { return field.Expect(field.is_text(), "a string"); }

// The text of a part that is no image.
Field TextOf(const Field& part) {
  return part[part["type"].text() == "refusal" ? "refusal" : "text"];
}

Json TextPart(std::string_view type, std::string_view text) {
  Json part = {{"type", type}, {"text", text}};
  if (type == "output_text") part["annotations"] = Json::array();
  return part;
}

// These two give what has been checked, with the fields that the API adds to it.

Json ListedParts(const Field& content, std::string_view text_type) {
  Json parts = Json::array();
  if (content.is_text()) parts.push_back(TextPart(text_type, content.text()));
  for (size_t i = 0; content.is_list() && i < content.size(); ++i) {
    const Field part = content.Item(i);
    if (text_type != "input_text" || part["type"].text() != "input_image") {
      parts.push_back(TextPart(text_type, TextOf(part).text()));
      continue;
    }
    parts.push_back(
        {{"type", "input_image"}, {"detail", "auto"}, {"image_url", part["image_url"].json()}});
  }
  return parts;
}

Json Listed(const Field& item, const std::string& id) {
  const std::string_view type = TypeOf(item);
  Json listed = {{"id", id}, {"type", type}, {"status", "completed"}};
  if (type == "message") {
    const std::string_view role = item["role"].text();
    listed["role"] = role;
    listed["content"] =
        ListedParts(item["content"], role == "assistant" ? "output_text" : "input_text");
  } else if (type == "reasoning") {
    listed["summary"] = ListedParts(item["summary"], "summary_text");
    listed["content"] = ListedParts(item["content"], "reasoning_text");
  } else if (type == "function_call") {
    for (const char* key : {"call_id", "name", "arguments"}) listed[key] = item[key].json();
  } else {
    const Field output = item["output"];
    listed["call_id"] = item["call_id"].json();
    listed["output"] = output.is_text() ? output.json() : ListedParts(output, "input_text");
  }
  return listed;
}

std::string_view IdPrefix(std::string_view type) {
  if (type == "message") return "msg_";
  if (type == "reasoning") return "rs_";
  return type == "function_call" ? "fc_" : "fco_";
}

}  // namespace

absl::Status ItemReader::AddInput(const Field& input) {
  if (input.is_text()) {
    const Json message = {{"role", "user"}, {"content", input.json()}};
    return AddNew(Field(&message, Field::Api::kText, "input"));
  }
  PARLEY_RETURN_IF_ERROR(
      input.Expect(input.is_list() || !input.given(), "a string or a list of items"));
  for (size_t i = 0; i < input.size(); ++i) PARLEY_RETURN_IF_ERROR(AddNew(input.Item(i)));
  return absl::OkStatus();
}

absl::Status ItemReader::AddStored(const ItemPtr& item) {
  PARLEY_RETURN_IF_ERROR(Keep(item));
  // The server wrote it, and log-probabilities may take it past the limits on a client's JSON.
  const Json json = Json::parse(item->json);
  return Blame("input", Read(Field(&json, Field::Api::kText, item->id)));
}

absl::Status ItemReader::AddNew(const Field& item) {
  PARLEY_RETURN_IF_ERROR(item.Expect(item.is_object(), "an object with a role or a type"));
  if (TypeOf(item) == "item_reference") {
    PARLEY_RETURN_IF_ERROR(ExpectText(item["id"]));
    const absl::StatusOr<ItemPtr> stored = store_.FindItem(owner_, item["id"].text());
    if (!stored.ok()) return Blame("input", stored.status());
    if (ids_.contains((*stored)->id)) {
      return item["id"].Fault("names an item that the conversation already has; leave it out");
    }
    return AddStored(*stored);
  }
  PARLEY_RETURN_IF_ERROR(Read(item));
  // Pages of items go by their ids, so each needs its own.
  std::string id(item["id"].text());
  if (id.empty() || id.size() > kMaxIdBytes || ids_.contains(id)) {
    id = RandomId(IdPrefix(TypeOf(item)));
  }
  std::string json = JsonText(Listed(item, id));
  json.shrink_to_fit();
  return Keep(std::make_shared<const Item>(std::move(id), std::move(json)));
}

absl::Status ItemReader::Keep(ItemPtr item) {
  bytes_ += item->json.size();
  ids_.insert(item->id);
  items_.push_back(std::move(item));
  if (items_.size() < Chat::kMaxTurns && bytes_ <= kMaxConversationBytes) {
    return absl::OkStatus();
  }
  return Blame("input", Invalid("the conversation has reached ", Chat::kMaxTurns, " items or ",
                                kMaxConversationBytes, " bytes; start a shorter one"));
}

// Clients send back the items that they got, so keys that mean nothing here are passed over.
absl::Status ItemReader::Read(const Field& item) {
  const std::string_view type = TypeOf(item);
  if (type == "message") return ReadMessage(item);
  if (type == "function_call") return ReadCall(item);
  if (type == "function_call_output") return ReadOutput(item);
  if (type == "reasoning") return ReadReasoning(item);
  return item["type"].Refuse(
      "message, function_call, function_call_output, reasoning or item_reference");
}

absl::Status ItemReader::ReadMessage(const Field& item) {
  std::string_view role = item["role"].text();
  if (role == "developer") role = "system";
  PARLEY_RETURN_IF_ERROR(
      item["role"].Expect(role == "system" || role == "user" || role == "assistant",
                          "system, developer, user or assistant"));
  // Text joins the reasoning before it, and calls that still wait for their outputs.
  const auto goes_on = [](const ChatTurn& turn) {
    return turn.message.content.parts.empty() || !turn.calls.empty();
  };
  ChatTurn& turn = role == "assistant" ? AssistantTurn(goes_on) : turns_.emplace_back();
  turn.message.role = role;
  return ReadContent(item["content"], role == "user", turn.message.content);
}

absl::Status ItemReader::ReadCall(const Field& item) {
  for (const char* key : {"call_id", "name", "arguments"}) {
    PARLEY_RETURN_IF_ERROR(ExpectText(item[key]));
  }
  const std::string id(item["call_id"].text());
  call_ids_.insert(id);
  ChatTurn& turn = AssistantTurn([](const ChatTurn&) { return true; });
  turn.calls.push_back({.id = id,
                        .name = std::string(item["name"].text()),
                        .arguments = CallArguments(item["arguments"].json())});
  return absl::OkStatus();
}

absl::Status ItemReader::ReadOutput(const Field& item) {
  const Field id = item["call_id"];
  PARLEY_RETURN_IF_ERROR(id.Expect(
      id.is_text() && call_ids_.contains(id.text()),
      "that of an earlier function_call; send the call too, or name its previous_response_id"));
  turns_.push_back({.message = {.role = "tool"}, .call_id = std::string(id.text())});
  return ReadContent(item["output"], true, turns_.back().message.content);
}

// A summary or encrypted content comes from another model, and is not shown to this one.
absl::Status ItemReader::ReadReasoning(const Field& item) {
  const Field content = item["content"];
  PARLEY_RETURN_IF_ERROR(content.Expect(!content.given() || content.is_list(), "a list"));
  std::string reasoning;
  for (size_t i = 0; i < content.size(); ++i) {
    const Field part = content.Item(i);
    PARLEY_RETURN_IF_ERROR(ExpectText(part["text"]));
    reasoning += part["text"].text();
  }
  if (reasoning.empty()) return absl::OkStatus();
  const auto goes_on = [](const ChatTurn& turn) { return !turn.calls.empty(); };
  AssistantTurn(goes_on).reasoning += reasoning;
  return absl::OkStatus();
}

absl::Status ItemReader::ReadContent(const Field& content, bool with_images, Content& parts) {
  const auto add = [&](std::string_view text) {
    if (!text.empty()) parts.parts.push_back(Part::Text(std::string(text)));
  };
  if (!content.is_list()) {
    add(content.text());
    return content.Expect(content.is_text(), "a string or a list of parts");
  }
  for (size_t i = 0; i < content.size(); ++i) {
    const Field part = content.Item(i);
    const std::string_view type = part["type"].text();
    if (type == "input_text" || type == "output_text" || type == "text" || type == "refusal") {
      PARLEY_RETURN_IF_ERROR(ExpectText(TextOf(part)));
      add(TextOf(part).text());
      continue;
    }
    PARLEY_RETURN_IF_ERROR(part["type"].Expect(
        with_images && type == "input_image",
        with_images ? "input_text or input_image; send a file's text as input_text"
                    : "input_text or output_text, since only users and tools give images"));
    const Field url = part["image_url"];
    PARLEY_RETURN_IF_ERROR(url.Expect(url.is_text(), "a data: URL, since no files are stored"));
    PARLEY_ASSIGN_OR_RETURN(parts.parts.emplace_back(), ReadImage(url, files_));
  }
  return absl::OkStatus();
}

ChatTurn& ItemReader::AssistantTurn(bool (*goes_on)(const ChatTurn&)) {
  if (turns_.empty() || turns_.back().message.role != "assistant" || !goes_on(turns_.back())) {
    turns_.push_back({.message = {.role = "assistant"}});
  }
  return turns_.back();
}

}  // namespace parley::frontend::openai
