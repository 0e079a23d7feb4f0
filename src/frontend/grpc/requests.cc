#include "frontend/grpc/requests.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <array>
#include <utility>

#include "base/errors.h"
#include "grpc_service.pb.h"

namespace parley::frontend {
namespace {

using serving::InferRequest;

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

// A packed shape counts as one field for each byte. Malformed input is left to the parser.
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

}  // namespace

InferRequest DecodeRequest(grpc::ByteBuffer& buffer, const serving::Service& service,
                           const std::string& owner, IdentifyClient identify, size_t max_bytes,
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
  if (!parsed) return {.defect = Invalid("the request is no valid ModelInferRequest")};
  const auto route = [&](const InferRequest& request) {
    return service.dispatcher.Route(message.model_name(), message.model_version(), owner,
                                    request.client, request.continued());
  };
  InferRequest request =
      DecodeMessage(message, absl::OkStatus(), identify, route,
                    {service.shared_memory, max_bytes, "--max-request-bytes"}, echo);
  request.owner = owner;
  return request;
}

}  // namespace parley::frontend
