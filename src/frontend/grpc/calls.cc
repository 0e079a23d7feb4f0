#include "frontend/grpc/calls.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <array>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "grpc_service.pb.h"

namespace parley::frontend {
namespace {

// Two bytes on the wire can become a hundred in memory, so large requests are surveyed first.
constexpr size_t kMaxUncheckedBytes = 256 << 10;
constexpr int64_t kMaxFields = 1 << 20;

enum class Part { kRequest, kTensor, kContents };

// Counts a field of a list of sizes as one for each byte. Malformed input is left to the parser.
void CountFields(google::protobuf::io::CodedInputStream& in, Part part, int64_t& count) {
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
      CountFields(in, Part::kTensor, count);
    } else if (part == Part::kTensor && field == Message::InferInputTensor::kContentsFieldNumber) {
      CountFields(in, Part::kContents, count);
    } else if (part == Part::kTensor && field == Message::InferInputTensor::kShapeFieldNumber) {
      count += length;
    }
    if (!in.Skip(in.BytesUntilLimit())) return;
    in.PopLimit(outer);
  }
}

bool HasTooManyFields(grpc::ByteBuffer& buffer) {
  grpc::ByteBuffer shared = buffer;  // a reader may consume what it reads
  grpc::ProtoBufferReader reader(&shared);
  google::protobuf::io::CodedInputStream in(&reader);
  int64_t count = 0;
  CountFields(in, Part::kRequest, count);
  return count > kMaxFields;
}

}  // namespace

absl::Status CallHost::Add(std::shared_ptr<Call> call) {
  const std::lock_guard lock(mutex_);
  const Call* const key = call.get();
  calls_.emplace(key, std::move(call));
  if (calls_.size() <= max_calls_) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the server is full: ", max_calls_,
                                             " calls are open (--max-calls); try again later"));
}

void CallHost::Remove(const Call* call) {
  std::unique_lock lock(mutex_);
  const auto removed = calls_.extract(call);
  if (calls_.empty()) emptied_.notify_all();
  lock.unlock();
}

void CallHost::WaitUntilNoCalls(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  emptied_.wait_for(lock, limit, [this] { return calls_.empty(); });
}

void CallHost::StopReading() {
  std::unique_lock lock(mutex_);
  const auto calls = calls_;
  lock.unlock();
  for (const auto& [key, call] : calls) call->StopReading();
}

serving::Request CallHost::Decode(grpc::ByteBuffer& buffer, Echo& echo) const {
  if (buffer.Length() > kMaxUncheckedBytes && HasTooManyFields(buffer)) {
    buffer.Clear();
    return {.defect = absl::InvalidArgumentError(absl::StrCat(
                "the request has more than ", kMaxFields, " fields; use raw_input_contents"))};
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
  if (parsed) return DecodeRequest(message, models_, echo);
  return {.defect = absl::InvalidArgumentError("the request is no valid ModelInferRequest")};
}

void CallHost::Submit(serving::ModelHandle model, serving::Request request,
                      serving::Reply reply) const {
  if (model == nullptr) {
    reply({.status = std::move(request.defect)});
  } else {
    sequences_.Submit(std::move(model), std::move(request), std::move(reply));
  }
}

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  grpc_slice bytes = grpc_slice_malloc(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(bytes));
  const grpc::Slice slice(bytes, grpc::Slice::STEAL_REF);
  return {&slice, 1};
}

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.code()), ErrorText(status)};
}

}  // namespace parley::frontend
