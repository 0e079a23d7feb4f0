#include "triton_backend/read_request.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "devices/devices.h"
#include "serving/triton/signatures.h"
#include "triton_backend/errors.h"

namespace parley::triton {
namespace {

absl::StatusOr<serving::Tensor> ReadTensor(Input* input, size_t max_bytes, DeviceId device) {
  const char* name = nullptr;
  DataType type{};
  const int64_t* shape = nullptr;
  uint32_t rank = 0;
  uint64_t size = 0;
  uint32_t buffers = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(
      TRITONBACKEND_InputProperties(input, &name, &type, &shape, &rank, &size, &buffers));
  if (size > max_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("input ", Quote(name), " has ", size, " bytes, and the limit is ", max_bytes,
                     " (max-request-bytes); send the audio in chunks"));
  }
  // A config may spell the speech tensors in any letter case.
  serving::Tensor tensor{.name = absl::AsciiStrToUpper(name),
                         .type = static_cast<serving::DataType>(type),
                         .shape = serving::Shape(shape, shape + rank)};
  tensor.data.reserve(size);
  for (uint32_t i = 0; i < buffers; ++i) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    Memory memory = Memory::kCpu;
    int64_t memory_id = 0;
    PARLEY_RETURN_IF_TRITON_ERROR(
        TRITONBACKEND_InputBuffer(input, i, &data, &bytes, &memory, &memory_id));
    if (bytes == 0) continue;
    if (memory == Memory::kGpu && !device.is_gpu()) {
      return absl::UnimplementedError(absl::StrCat(
          "input ", Quote(name),
          " is in GPU memory, but the model runs on the CPU; send it without CUDA shared memory"));
    }
    if (bytes > size - tensor.data.size()) {
      return absl::InternalError(absl::StrCat("the buffers of input ", Quote(name),
                                              " hold more than its ", size, " bytes"));
    }
    if (memory == Memory::kGpu) {
      tensor.data.append(bytes, '\0');
      PARLEY_RETURN_IF_ERROR(ReadFromGpu({device.kind, static_cast<int>(memory_id)}, data,
                                         std::span(tensor.data).last(bytes)));
    } else {
      tensor.data.append(static_cast<const char*>(data), bytes);
    }
  }
  return tensor;
}

absl::Status ReadInputs(Request* from, const Scheduling& scheduling,
                        serving::InferRequest& request) {
  uint32_t count = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestInputCount(from, &count));
  for (uint32_t i = 0; i < count; ++i) {
    Input* input = nullptr;
    const char* name = nullptr;
    PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestInputByIndex(from, i, &input));
    PARLEY_RETURN_IF_TRITON_ERROR(
        TRITONBACKEND_InputProperties(input, &name, nullptr, nullptr, nullptr, nullptr, nullptr));
    if (std::ranges::count(scheduling.controls, name) > 0) continue;
    PARLEY_ASSIGN_OR_RETURN(request.inputs.emplace_back(),
                            ReadTensor(input, scheduling.max_request_bytes, scheduling.device));
  }
  return absl::OkStatus();
}

absl::Status ReadOutputNames(Request* from, serving::InferRequest& request) {
  uint32_t count = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestOutputCount(from, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestOutputName(from, i, &name));
    request.outputs.push_back(absl::AsciiStrToUpper(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<serving::Parameter> ReadValue(const char* key, ParameterType type,
                                             const void* value) {
  switch (type) {
    case ParameterType::kString:
      return std::string(static_cast<const char*>(value));
    case ParameterType::kInt:
      return *static_cast<const int64_t*>(value);
    case ParameterType::kBool:
      return *static_cast<const bool*>(value);
    case ParameterType::kDouble:
      return *static_cast<const double*>(value);
    default:
      return Invalid("the parameter ", Quote(key), " must be a string, a number or a boolean");
  }
}

absl::Status ReadParameters(Request* from, serving::InferRequest& request) {
  uint32_t count = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestParameterCount(from, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* key = nullptr;
    ParameterType type{};
    const void* value = nullptr;
    PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestParameter(from, i, &key, &type, &value));
    PARLEY_ASSIGN_OR_RETURN(serving::Parameter read, ReadValue(key, type, value));
    request.parameters.emplace_back(key, std::move(read));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadSequence(Request* from, serving::InferRequest& request) {
  uint32_t flags = 0;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestFlags(from, &flags));
  request.start = (flags & kSequenceStart) != 0;
  request.end = (flags & kSequenceEnd) != 0;
  if (uint64_t number = 0; ToStatus(TRITONBACKEND_RequestCorrelationId(from, &number)).ok()) {
    if (number != 0) request.sequence_id = number;
    return absl::OkStatus();
  }
  const char* text = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(TRITONBACKEND_RequestCorrelationIdString(from, &text));
  if (*text != '\0') request.sequence_id = std::string(text);
  return absl::OkStatus();
}

absl::StatusOr<bool> IsFiller(Request* from, const serving::InferRequest& request,
                              const Scheduling& scheduling) {
  if (scheduling.batcher == Scheduling::Batcher::kNone) return false;
  // The batcher lets no client's request through without an id.
  if (!serving::IsSet(request.sequence_id)) return true;
  if (scheduling.ready_control.empty()) return false;
  Input* input = nullptr;
  PARLEY_RETURN_IF_TRITON_ERROR(
      TRITONBACKEND_RequestInput(from, scheduling.ready_control.c_str(), &input));
  PARLEY_ASSIGN_OR_RETURN(const serving::Tensor ready,
                          ReadTensor(input, sizeof(int32_t), scheduling.device));
  return ready.data == scheduling.not_ready;
}

absl::Status ReadContents(Request* from, const Scheduling& scheduling,
                          serving::InferRequest& request) {
  PARLEY_RETURN_IF_ERROR(ReadInputs(from, scheduling, request));
  PARLEY_RETURN_IF_ERROR(ReadOutputNames(from, request));
  // Triton names every output for a request that names none, which must not be refused.
  if (request.outputs.size() > 1 &&
      request.outputs.size() == scheduling.outputs_with_refused_lattice) {
    std::erase(request.outputs, serving::kLatticeOutput);
  }
  return ReadParameters(from, request);
}

}  // namespace parley::triton
