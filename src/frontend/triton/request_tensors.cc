#include "frontend/triton/request_tensors.h"

#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "grpc_service.pb.h"

namespace parley::frontend {
namespace {

using inference::ModelInferRequest;
using serving::DataType;
using serving::SharedMemory;
using serving::SharedSpan;

template <typename Element, typename Values>
absl::StatusOr<std::string> Pack(const Values& values) {
  std::string data(values.size() * sizeof(Element), '\0');
  char* next = data.data();
  for (const auto value : values) {
    const auto element = static_cast<Element>(value);
    if constexpr (sizeof(element) < sizeof(value)) {
      if (!std::in_range<Element>(value)) {
        return Invalid("the typed contents have the value ", value,
                       ", which the datatype cannot hold");
      }
    }
    std::memcpy(next, &element, sizeof(element));
    next += sizeof(element);
  }
  return data;
}

// FP16 and BF16 have no typed form, so they come out empty and fail the check of their size.
absl::StatusOr<std::string> PackContents(DataType type,
                                         const inference::InferTensorContents& contents) {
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
absl::StatusOr<std::optional<int64_t>> IntegerOf(const TensorMessage& tensor, const char* key) {
  const auto found = tensor.parameters().find(key);
  if (found == tensor.parameters().end()) return std::nullopt;
  if (found->second.has_int64_param()) return found->second.int64_param();
  return Invalid("the parameter ", key, " of ", Quote(tensor.name()), " must be an int64");
}

template <typename TensorMessage>
absl::StatusOr<std::optional<SharedSpan>> SharedSpanOf(const TensorMessage& tensor,
                                                       const SharedMemory& memory) {
  if (tensor.parameters().empty()) return std::nullopt;
  PARLEY_ASSIGN_OR_RETURN(const auto size, IntegerOf(tensor, "shared_memory_byte_size"));
  PARLEY_ASSIGN_OR_RETURN(const auto offset, IntegerOf(tensor, "shared_memory_offset"));
  const auto region = tensor.parameters().find("shared_memory_region");
  const bool has_region = region != tensor.parameters().end();
  if (!has_region && !size && !offset) return std::nullopt;
  if (!has_region || !region->second.has_string_param() || !size) {
    return Invalid(Quote(tensor.name()),
                   " needs both shared_memory_region, a string, and shared_memory_byte_size");
  }
  return memory.Find(region->second.string_param(), offset.value_or(0), *size);
}

// How far the inputs so far have read into raw_input_contents and shared memory.
struct InputCursor {
  int next_raw = 0;
  size_t shared_bytes = 0;
};

absl::StatusOr<std::string> TakeData(const ModelInferRequest::InferInputTensor& input,
                                     DataType type, ModelInferRequest& message,
                                     const SharedInputs& limits, InputCursor& cursor) {
  if (type == DataType::kInvalid) {
    return Invalid("input ", Quote(input.name()), " has the unknown datatype ",
                   Quote(input.datatype()), "; names are like FP32, INT32 and BYTES");
  }
  PARLEY_ASSIGN_OR_RETURN(const auto shared, SharedSpanOf(input, limits.memory));
  if (!shared && message.raw_input_contents().empty()) return PackContents(type, input.contents());
  if (input.has_contents()) {
    return Invalid("input ", Quote(input.name()), " has typed contents beside ",
                   shared ? "shared memory" : "raw_input_contents",
                   "; use one form for all inputs");
  }
  if (shared) {
    cursor.shared_bytes += shared->size();
    if (cursor.shared_bytes <= limits.max_bytes) return shared->Read();
    return absl::ResourceExhaustedError(absl::StrCat("the inputs in shared memory have more than ",
                                                     limits.max_bytes, " bytes (", limits.flag,
                                                     ")"));
  }
  if (cursor.next_raw >= message.raw_input_contents_size()) {
    return Invalid("input ", Quote(input.name()), " has no entry in raw_input_contents");
  }
  return std::move(*message.mutable_raw_input_contents(cursor.next_raw++));
}

}  // namespace

absl::Status DecodeTensors(ModelInferRequest& message, const SharedInputs& shared_inputs,
                           serving::InferRequest& request) {
  InputCursor cursor;
  request.inputs.reserve(message.inputs_size());
  for (const auto& input : message.inputs()) {
    const DataType type = serving::DataTypeNamed(input.datatype());
    PARLEY_ASSIGN_OR_RETURN(std::string data,
                            TakeData(input, type, message, shared_inputs, cursor));
    request.inputs.push_back(
        {input.name(), type, {input.shape().begin(), input.shape().end()}, std::move(data)});
  }
  request.outputs.reserve(message.outputs_size());
  for (const auto& output : message.outputs()) {
    request.outputs.push_back(output.name());
    PARLEY_ASSIGN_OR_RETURN(auto shared, SharedSpanOf(output, shared_inputs.memory));
    PARLEY_ASSIGN_OR_RETURN(const auto classes, IntegerOf(output, "classification"));
    if (classes && *classes < 1) {
      return Invalid("the classification of ", Quote(output.name()), " must be 1 or more");
    }
    if (shared || classes) {
      request.deliveries.push_back({output.name(), classes.value_or(0), std::move(shared)});
    }
  }
  return absl::OkStatus();
}

}  // namespace parley::frontend
