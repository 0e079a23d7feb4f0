#include "frontend/grpc/requests.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/grpc/request_tensors.h"
#include "grpc_service.pb.h"
#include "serving/errors.h"
#include "serving/quote.h"

namespace parley::frontend {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using serving::Invalid;
using serving::Quote;
using serving::Request;

constexpr size_t kMaxSequenceIdBytes = 128;
constexpr int kMaxListSize = 1024;  // of a request's inputs, outputs or parameters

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

// Two bytes on the wire can become a hundred in memory, so large requests are surveyed first.
constexpr size_t kMaxUncheckedBytes = 256 << 10;
constexpr int64_t kMaxFields = 1 << 20;

enum class Part { kRequest, kTensor, kContents };

struct Survey {
  int64_t fields = 0;
  size_t integer_bytes = 0;  // of packed lists, where each byte can become eight
};

bool HoldsIntegers(int field) {
  using Contents = inference::InferTensorContents;
  return field >= Contents::kIntContentsFieldNumber &&
         field <= Contents::kUint64ContentsFieldNumber;
}

// Counts a field of a list of sizes as one for each byte. Malformed input is left to the parser.
void CountFields(google::protobuf::io::CodedInputStream& in, Part part, Survey& survey) {
  int64_t& count = survey.fields;
  using Message = inference::ModelInferRequest;
  using Wire = google::protobuf::internal::WireFormatLite;
  for (uint32_t tag = 0; count <= kMaxFields && (tag = in.ReadTag()) != 0; ++count) {
    int length = 0;
    if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&in, tag)) return;
      continue;
    }
    if (!in.ReadVarintSizeAsInt(&length)) return;
    const int field = Wire::GetTagFieldNumber(tag);
    const auto outer = in.PushLimit(length);
    if (part == Part::kRequest &&
        (field == Message::kInputsFieldNumber || field == Message::kOutputsFieldNumber)) {
      CountFields(in, Part::kTensor, survey);
    } else if (part == Part::kTensor && field == Message::InferInputTensor::kContentsFieldNumber) {
      CountFields(in, Part::kContents, survey);
    } else if (part == Part::kTensor && field == Message::InferInputTensor::kShapeFieldNumber) {
      count += length;
    } else if (part == Part::kContents && HoldsIntegers(field)) {
      survey.integer_bytes += length;
    }
    if (!in.Skip(in.BytesUntilLimit())) return;
    in.PopLimit(outer);
  }
}

absl::Status CheckSizeInMemory(grpc::ByteBuffer& buffer, size_t max_bytes) {
  if (buffer.Length() <= kMaxUncheckedBytes) return absl::OkStatus();
  grpc::ByteBuffer shared = buffer;  // a reader may consume what it reads
  grpc::ProtoBufferReader reader(&shared);
  google::protobuf::io::CodedInputStream in(&reader);
  Survey survey;
  CountFields(in, Part::kRequest, survey);
  if (survey.fields > kMaxFields) {
    return Invalid("the request has more than ", kMaxFields, " fields; use raw_input_contents");
  }
  if (survey.integer_bytes <= max_bytes / sizeof(int64_t)) return absl::OkStatus();
  return Invalid(
      "the request's typed integers take more than an eighth of --max-request-bytes; use "
      "raw_input_contents");
}

Request DecodeMessage(ModelInferRequest& message, const serving::Service& service, size_t max_bytes,
                      Echo& echo) {
  Request request{.id = message.id()};
  echo.id = std::move(*message.mutable_id());
  // All are read even after a fault, so that the sequence still learns of its START or END.
  for (const auto& [key, value] : message.parameters()) {
    request.defect.Update(DecodeParameter(key, value, request, echo));
  }
  auto model = service.dispatcher.Route(message.model_name(), message.model_version(), request);
  if (!model.ok()) return {.defect = model.status()};
  echo.model = *std::move(model);
  if (std::max({message.parameters_size(), message.inputs_size(), message.outputs_size()}) >
      kMaxListSize) {
    request.defect.Update(
        Invalid("the request has more than ", kMaxListSize, " parameters, inputs or outputs"));
  }
  if (request.defect.ok()) {
    request.defect = DecodeTensors(message, service.shared_memory, max_bytes, request);
  }
  return request;
}

}  // namespace

Request DecodeRequest(grpc::ByteBuffer& buffer, const serving::Service& service, size_t max_bytes,
                      Echo& echo) {
  if (absl::Status status = CheckSizeInMemory(buffer, max_bytes); !status.ok()) {
    buffer.Clear();
    return {.defect = std::move(status)};
  }
  // All of a usual request but its tensors' bytes fits here, which saves dozens of allocations.
  alignas(8) std::array<char, 4096> scratch;  // NOLINT(*-member-init)
  google::protobuf::Arena arena(scratch.data(), scratch.size());
  auto& message = *google::protobuf::Arena::Create<inference::ModelInferRequest>(&arena);
  bool parsed = false;
  {
    grpc::ProtoBufferReader reader(&buffer);
    parsed = reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
  }
  buffer.Clear();
  if (parsed) return DecodeMessage(message, service, max_bytes, echo);
  return {.defect = absl::InvalidArgumentError("the request is no valid ModelInferRequest")};
}

}  // namespace parley::frontend
