#include "frontend/triton/requests.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "frontend/triton/request_tensors.h"
#include "grpc_service.pb.h"

namespace parley::frontend {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using serving::InferRequest;

constexpr size_t kMaxSequenceIdBytes = 128;

absl::Status WrongType(std::string_view key, std::string_view expected) {
  return Invalid("the parameter ", Quote(key), " must be ", expected);
}

absl::Status DecodeFlag(std::string_view key, const InferParameter& value, bool& flag) {
  if (!value.has_bool_param()) return WrongType(key, "a bool");
  flag = value.bool_param();
  return absl::OkStatus();
}

absl::Status DecodeSequenceId(const InferParameter& value, serving::SequenceId& id) {
  if (value.has_int64_param()) {
    if (value.int64_param() != 0) id = static_cast<uint64_t>(value.int64_param());
    return absl::OkStatus();
  }
  if (!value.has_string_param()) return WrongType("sequence_id", "an int64 or a string");
  if (value.string_param().size() > kMaxSequenceIdBytes) {
    return absl::UnimplementedError(absl::StrCat("the sequence_id has ",
                                                 value.string_param().size(),
                                                 " bytes; the limit is ", kMaxSequenceIdBytes));
  }
  if (!value.string_param().empty()) id = value.string_param();
  return absl::OkStatus();
}

absl::Status DecodeParameter(const std::string& key, const InferParameter& value,
                             InferRequest& request, Echo& echo) {
  if (key == "sequence_id") return DecodeSequenceId(value, request.sequence_id);
  if (key == "sequence_start") return DecodeFlag(key, value, request.start);
  if (key == "sequence_end") return DecodeFlag(key, value, request.end);
  if (key == "triton_enable_empty_final_response") return DecodeFlag(key, value, echo.empty_final);
  if (key == "priority") {
    request.priority = value.has_int64_param() ? value.int64_param() : value.uint64_param();
    const bool fits =
        value.has_uint64_param() || (value.has_int64_param() && value.int64_param() >= 0);
    return fits ? absl::OkStatus() : WrongType(key, "an integer from 0 up");
  }
  if (key == "timeout") {
    request.timeout = FromMicroseconds(std::max<int64_t>(value.int64_param(), 0));
    return value.has_int64_param() ? absl::OkStatus() : WrongType(key, "an int64");
  }
  if (key.starts_with("triton_")) {
    return Invalid("the parameter ", Quote(key), " is unknown, and the prefix triton_ is reserved");
  }
  if (value.has_bool_param()) {
    request.parameters.emplace_back(key, value.bool_param());
  } else if (value.has_int64_param()) {
    request.parameters.emplace_back(key, value.int64_param());
  } else if (value.has_double_param()) {
    request.parameters.emplace_back(key, value.double_param());
  } else if (value.has_string_param()) {
    request.parameters.emplace_back(key, value.string_param());
  } else {
    return WrongType(key, "a bool, an int64, a double or a string");
  }
  return absl::OkStatus();
}

}  // namespace

InferRequest DecodeMessage(ModelInferRequest& message, const absl::Status& fault,
                           IdentifyClient identify, RouteRequest route, const SharedInputs& shared,
                           Echo& echo) {
  InferRequest request{.id = message.id(), .defect = fault};
  echo.id = std::move(*message.mutable_id());
  // All are read even after a fault, so that the sequence still learns of its START or END.
  for (const auto& [key, value] : message.parameters()) {
    request.defect.Update(DecodeParameter(key, value, request, echo));
  }
  if (serving::IsSet(request.sequence_id)) {
    absl::StatusOr<serving::ClientId> client = identify();
    if (!client.ok()) return {.defect = client.status()};
    request.client = *std::move(client);
  }
  auto model = route(request);
  if (!model.ok()) return {.defect = model.status()};
  echo.model = *std::move(model);
  if (std::max({message.parameters_size(), message.inputs_size(), message.outputs_size()}) >
      kMaxListSize) {
    request.defect.Update(
        Invalid("the request has more than ", kMaxListSize, " parameters, inputs or outputs"));
  }
  if (request.defect.ok()) {
    request.defect = DecodeTensors(message, shared, request);
  }
  return request;
}

}  // namespace parley::frontend
