#include "frontend/grpc/responses.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "frontend/triton/texts.h"
#include "grpc_service.pb.h"

namespace parley::frontend {
namespace {

using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;
using Slices = std::vector<grpc::Slice>;

constexpr size_t kMaxCopiedBytes = 32 << 10;

grpc::Slice Serialize(const google::protobuf::MessageLite& message) {
  grpc_slice bytes = grpc_slice_malloc(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(bytes));
  return {bytes, grpc::Slice::STEAL_REF};
}

// The tag and the length that go before a field of bytes.
grpc::Slice FieldHead(int field, size_t length) {
  using Wire = google::protobuf::internal::WireFormatLite;
  std::array<uint8_t, 16> head{};
  uint8_t* end = Wire::WriteTagToArray(field, Wire::WIRETYPE_LENGTH_DELIMITED, head.data());
  end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(length, end);
  return {head.data(), static_cast<size_t>(end - head.data())};
}

grpc::Slice Adopt(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  return {owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
          owned};
}

void DescribeOutput(serving::Tensor& tensor, const serving::InferResponse& response,
                    ModelInferResponse::InferOutputTensor& output) {
  for (const serving::Delivery& delivery : response.shared) {
    if (delivery.output != tensor.name) continue;
    auto& parameters = *output.mutable_parameters();
    parameters["shared_memory_region"].set_string_param(delivery.shared->region_name());
    parameters["shared_memory_offset"].set_int64_param(delivery.shared->offset());
    parameters["shared_memory_byte_size"].set_int64_param(delivery.shared->size());
  }
  output.set_name(std::move(tensor.name));
  output.set_datatype(serving::DataTypeName(tensor.type));
  output.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
}

// Adds a ModelInferResponse. Fields may come in any order, so large tensors follow as own slices.
void AddResponse(const Echo& echo, serving::InferResponse& response, bool with_flag,
                 Slices& slices) {
  alignas(8) std::array<char, 2048> scratch;  // NOLINT(*-member-init)
  google::protobuf::Arena arena(scratch.data(), scratch.size());
  auto& message = *google::protobuf::Arena::Create<ModelInferResponse>(&arena);
  message.set_id(echo.id);
  if (with_flag)
    (*message.mutable_parameters())["triton_final_response"].set_bool_param(response.final);
  if (echo.model != nullptr) {
    message.set_model_name(echo.model->spec().name);
    message.set_model_version(absl::StrCat(echo.model->spec().version));
  }
  const bool large = std::ranges::any_of(response.outputs, [](const serving::Tensor& tensor) {
    return tensor.data.size() > kMaxCopiedBytes;
  });
  for (serving::Tensor& tensor : response.outputs) {
    DescribeOutput(tensor, response, *message.add_outputs());
    if (!large) message.add_raw_output_contents(std::move(tensor.data));
  }
  slices.push_back(Serialize(message));
  if (!large) return;
  for (serving::Tensor& tensor : response.outputs) {
    slices.push_back(
        FieldHead(ModelInferResponse::kRawOutputContentsFieldNumber, tensor.data.size()));
    slices.push_back(Adopt(std::move(tensor.data)));
  }
}

}  // namespace

grpc::ByteBuffer EncodeResponse(const Echo& echo, serving::InferResponse response) {
  Slices slices;
  AddResponse(echo, response, false, slices);
  return {slices.data(), slices.size()};
}

grpc::ByteBuffer EncodeStreamResponse(const Echo& echo, serving::InferResponse response) {
  Slices slices(1);
  AddResponse(echo, response, true, slices);
  size_t length = 0;
  for (const grpc::Slice& slice : slices) length += slice.size();
  slices[0] = FieldHead(ModelStreamInferResponse::kInferResponseFieldNumber, length);
  if (!response.status.ok()) {
    ModelStreamInferResponse error;
    error.set_error_message(absl::StrCat(absl::StatusCodeToString(response.status.code()), ": ",
                                         ErrorText(response.status.message())));
    slices.push_back(Serialize(error));
  }
  return {slices.data(), slices.size()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.code()), ErrorText(status.message())};
}

}  // namespace parley::frontend
