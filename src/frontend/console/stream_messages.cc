#include "frontend/console/stream_messages.h"

#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "json/json.h"

namespace parley::frontend {
namespace {

constexpr size_t kMaxOpeningBytes = size_t{4} << 20;
constexpr size_t kMaxOpBytes = 1024;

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
    } else {
      return Invalid("the first message has the ", value.type_name(), " ", Quote(key),
                     ", but takes only the string model, and the objects parameters and "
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

}  // namespace parley::frontend
