#include "frontend/grpc/messages.h"

#include <utf8_validity.h>

#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "grpc_service.pb.h"
#include "serving/quote.h"

namespace parley::frontend {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using serving::DataType;
using serving::Quote;
using serving::Request;

constexpr size_t kMaxSequenceIdBytes = 128;
constexpr int kMaxListSize = 1024;  // of a request's inputs, outputs or parameters
constexpr size_t kMaxErrorBytes = 2000;

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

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

absl::Status DecodeParameter(const std::string& key, const InferParameter& value, Request& request,
                             Echo& echo) {
  if (key == "sequence_id") return DecodeSequenceId(value, request.sequence_id);
  if (key == "sequence_start") return DecodeFlag(key, value, request.start);
  if (key == "sequence_end") return DecodeFlag(key, value, request.end);
  if (key == "triton_enable_empty_final_response") return DecodeFlag(key, value, echo.empty_final);
  // These two order and limit the wait for a batch or a slot, and a sequence waits for neither.
  if (key == "priority") {
    const bool fits =
        value.has_uint64_param() || (value.has_int64_param() && value.int64_param() >= 0);
    return fits ? absl::OkStatus() : WrongType(key, "an integer from 0 up");
  }
  if (key == "timeout") {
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

template <typename Element, typename Values>
std::string Pack(const Values& values) {
  std::string data(values.size() * sizeof(Element), '\0');
  char* next = data.data();
  for (const auto value : values) {
    const auto element = static_cast<Element>(value);
    std::memcpy(next, &element, sizeof(element));
    next += sizeof(element);
  }
  return data;
}

// FP16 and BF16 have no typed form, so they come out empty and fail the check of their size.
std::string PackContents(DataType type, const inference::InferTensorContents& contents) {
  if (type == DataType::kBool) return Pack<uint8_t>(contents.bool_contents());
  if (type == DataType::kUint8) return Pack<uint8_t>(contents.uint_contents());
  if (type == DataType::kUint16) return Pack<uint16_t>(contents.uint_contents());
  if (type == DataType::kUint32) return Pack<uint32_t>(contents.uint_contents());
  if (type == DataType::kUint64) return Pack<uint64_t>(contents.uint64_contents());
  if (type == DataType::kInt8) return Pack<int8_t>(contents.int_contents());
  if (type == DataType::kInt16) return Pack<int16_t>(contents.int_contents());
  if (type == DataType::kInt32) return Pack<int32_t>(contents.int_contents());
  if (type == DataType::kInt64) return Pack<int64_t>(contents.int64_contents());
  if (type == DataType::kFp32) return Pack<float>(contents.fp32_contents());
  if (type == DataType::kFp64) return Pack<double>(contents.fp64_contents());
  std::string data;
  if (type == DataType::kBytes) {
    for (const auto& bytes : contents.bytes_contents()) serving::AppendBytesElement(bytes, data);
  }
  return data;
}

template <typename TensorMessage>
absl::Status RefuseSharedMemory(const TensorMessage& tensor) {
  for (const auto& [key, value] : tensor.parameters()) {
    if (key.starts_with("shared_memory_")) {
      return absl::UnimplementedError(absl::StrCat(
          Quote(tensor.name()), " asks for shared memory, which this server does not offer"));
    }
  }
  return absl::OkStatus();
}

absl::Status DecodeInput(ModelInferRequest& message, int index, serving::Tensor& tensor) {
  const ModelInferRequest::InferInputTensor& input = message.inputs(index);
  PARLEY_RETURN_IF_ERROR(RefuseSharedMemory(input));
  tensor.name = input.name();
  tensor.type = serving::DataTypeNamed(input.datatype());
  tensor.shape.assign(input.shape().begin(), input.shape().end());
  if (tensor.type == DataType::kInvalid) {
    return Invalid("input ", Quote(input.name()), " has the unknown datatype ",
                   Quote(input.datatype()), "; names are like FP32, INT32 and BYTES");
  }
  if (message.raw_input_contents().empty()) {
    tensor.data = PackContents(tensor.type, input.contents());
  } else if (input.has_contents()) {
    return Invalid("input ", Quote(input.name()),
                   " has typed contents beside raw_input_contents; use one form for all inputs");
  } else if (index >= message.raw_input_contents_size()) {
    return Invalid("input ", Quote(input.name()), " has no entry in raw_input_contents");
  } else {
    tensor.data = std::move(*message.mutable_raw_input_contents(index));
  }
  return absl::OkStatus();
}

absl::Status DecodeTensors(ModelInferRequest& message, Request& request) {
  if (message.inputs_size() > kMaxListSize || message.outputs_size() > kMaxListSize) {
    return Invalid("the request names more than ", kMaxListSize, " inputs or outputs");
  }
  request.inputs.resize(message.inputs_size());
  for (int i = 0; i < message.inputs_size(); ++i) {
    PARLEY_RETURN_IF_ERROR(DecodeInput(message, i, request.inputs[i]));
  }
  request.outputs.reserve(message.outputs_size());
  for (const auto& output : message.outputs()) {
    PARLEY_RETURN_IF_ERROR(RefuseSharedMemory(output));
    if (output.parameters().contains("classification")) {
      return Invalid("output ", Quote(output.name()), " does not offer classification");
    }
    request.outputs.push_back(output.name());
  }
  return absl::OkStatus();
}

}  // namespace

Request DecodeRequest(ModelInferRequest& message, const serving::Repository& models, Echo& echo) {
  Request request;
  echo.id = std::move(*message.mutable_id());
  auto model = models.Find(message.model_name(), message.model_version());
  if (!model.ok()) {
    request.defect = model.status();
    return request;
  }
  echo.model = *std::move(model);
  // All are read even after a fault, so that the sequence still learns of its START or END.
  for (const auto& [key, value] : message.parameters()) {
    request.defect.Update(DecodeParameter(key, value, request, echo));
  }
  if (message.parameters_size() > kMaxListSize) {
    request.defect.Update(Invalid("the request has more than ", kMaxListSize, " parameters"));
  }
  request.defect.Update(DecodeTensors(message, request));
  return request;
}

void EncodeResponse(const Echo& echo, serving::Response response,
                    inference::ModelInferResponse& message) {
  message.set_id(echo.id);
  if (echo.model == nullptr) return;
  message.set_model_name(echo.model->spec().name);
  message.set_model_version(absl::StrCat(echo.model->spec().version));
  for (serving::Tensor& tensor : response.outputs) {
    auto& output = *message.add_outputs();
    output.set_name(std::move(tensor.name));
    output.set_datatype(serving::DataTypeName(tensor.type));
    output.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
    message.add_raw_output_contents(std::move(tensor.data));
  }
}

void EncodeStreamResponse(const Echo& echo, serving::Response response,
                          inference::ModelStreamInferResponse& message) {
  if (!response.status.ok()) {
    message.set_error_message(absl::StrCat(absl::StatusCodeToString(response.status.code()), ": ",
                                           ErrorText(response.status)));
  }
  inference::ModelInferResponse& inner = *message.mutable_infer_response();
  (*inner.mutable_parameters())["triton_final_response"].set_bool_param(response.final);
  EncodeResponse(echo, std::move(response), inner);
}

std::string ErrorText(const absl::Status& status) {
  if (status.message().empty()) return "failed";
  const std::string text = serving::Shorten(status.message(), kMaxErrorBytes);
  // A client could not parse the response otherwise.
  return utf8_range::IsStructurallyValid(text) ? text : absl::CHexEscape(text);
}

}  // namespace parley::frontend
