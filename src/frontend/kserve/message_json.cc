#include "frontend/kserve/message_json.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "frontend/kserve/json_tensors.h"
#include "json/text.h"

namespace parley::frontend::kserve {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// `index` counts only for a repeated field.
std::string ValueJson(const Message& message, const FieldDescriptor* field, int index,
                      Unset unset) {
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field->is_repeated() ? (reflection.*repeated)(message, field, index)
                                : (reflection.*single)(message, field);
  };
  std::string json;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return absl::StrCat(get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrCat(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return absl::StrCat(get(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return absl::StrCat(get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&Reflection::GetBool, &Reflection::GetRepeatedBool) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_FLOAT:
      AppendReal(get(&Reflection::GetFloat, &Reflection::GetRepeatedFloat), json);
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      AppendReal(get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble), json);
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      return JsonString(get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
    case FieldDescriptor::CPPTYPE_STRING:
      return JsonString(get(&Reflection::GetString, &Reflection::GetRepeatedString));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return MessageJson(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, index)
                                              : reflection.GetMessage(message, field),
                         unset);
  }
  return json;
}

std::string EntryJson(const Message& entry, Unset unset) {
  const std::string key = ValueJson(entry, entry.GetDescriptor()->map_key(), 0, unset);
  const char* const quote = key.starts_with('"') ? "" : "\"";
  return absl::StrCat(quote, key, quote, ":",
                      ValueJson(entry, entry.GetDescriptor()->map_value(), 0, unset));
}

std::string FieldJson(const Message& message, const FieldDescriptor* field, Unset unset) {
  if (!field->is_repeated()) return ValueJson(message, field, 0, unset);
  const Reflection& reflection = *message.GetReflection();
  std::vector<std::string> items(reflection.FieldSize(message, field));
  for (int i = 0; i < std::ssize(items); ++i) {
    items[i] = field->is_map() ? EntryJson(reflection.GetRepeatedMessage(message, field, i), unset)
                               : ValueJson(message, field, i, unset);
  }
  if (!field->is_map()) return absl::StrCat("[", absl::StrJoin(items, ","), "]");
  std::ranges::sort(items);
  return absl::StrCat("{", absl::StrJoin(items, ","), "}");
}

}  // namespace

std::string MessageJson(const Message& message, Unset unset) {
  std::string json = "{";
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (unset == Unset::kLeftOut && field->has_presence() &&
        !message.GetReflection()->HasField(message, field)) {
      continue;
    }
    absl::StrAppend(&json, json.size() > 1 ? ",\"" : "\"", field->name(),
                    "\":", FieldJson(message, field, unset));
  }
  return json + '}';
}

}  // namespace parley::frontend::kserve
