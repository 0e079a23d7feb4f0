// Also the methods of InferResult that read the message.
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "codec.h"
#include "parley/client/messages.h"
#include "raw_layout.h"
#include "result_data.h"

namespace parley::client {
namespace internal {
namespace {

namespace pb = inference;
using OutputTensor = pb::ModelInferResponse::InferOutputTensor;

struct Decoded : ResultData {
  pb::ModelInferResponse message;
};

// Lets protobuf read the pieces in place, so that a tensor is copied once, into its field.
class PieceReader final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  explicit PieceReader(const Message& pieces) : pieces_(pieces) {}

  bool Next(const void** data, int* size) override {
    while (unread_ == 0) {
      if (next_ == pieces_.size()) return false;
      unread_ = pieces_[next_++].size();
    }
    const Buffer& piece = pieces_[next_ - 1];
    *data = piece.data() + piece.size() - unread_;
    *size = static_cast<int>(std::exchange(unread_, 0));
    count_ += *size;
    return true;
  }

  void BackUp(int count) override {
    unread_ = count;
    count_ -= count;
  }

  bool Skip(int count) override {
    const void* data = nullptr;
    for (int size = 0; count > 0; count -= size) {
      if (!Next(&data, &size)) return false;
    }
    if (count < 0) BackUp(-count);
    return true;
  }

  int64_t ByteCount() const override { return count_; }

 private:
  const Message& pieces_;
  size_t next_ = 0;
  size_t unread_ = 0;
  int64_t count_ = 0;
};

template <typename T, typename Values>
Buffer Pack(const Values& values) {
  return Buffer::Own(std::vector<T>(values.begin(), values.end()));
}

StatusOr<Buffer> FromContents(const OutputTensor& tensor) {
  const std::string& type = tensor.datatype();
  const pb::InferTensorContents& in = tensor.contents();
  if (type == "BOOL") return Pack<uint8_t>(in.bool_contents());
  if (type == "INT8") return Pack<int8_t>(in.int_contents());
  if (type == "INT16") return Pack<int16_t>(in.int_contents());
  if (type == "INT32") return Pack<int32_t>(in.int_contents());
  if (type == "INT64") return Pack<int64_t>(in.int64_contents());
  if (type == "UINT8") return Pack<uint8_t>(in.uint_contents());
  if (type == "UINT16") return Pack<uint16_t>(in.uint_contents());
  if (type == "UINT32") return Pack<uint32_t>(in.uint_contents());
  if (type == "UINT64") return Pack<uint64_t>(in.uint64_contents());
  if (type == "FP32") return Pack<float>(in.fp32_contents());
  if (type == "FP64") return Pack<double>(in.fp64_contents());
  if (type == "BYTES") return Buffer::Own(JoinStrings(in.bytes_contents()));
  return Status(StatusCode::kDataLoss, "the server's output " + tensor.name() +
                                           " has typed contents, which " + type + " cannot have");
}

Status ReadOutputs(Decoded& result) {
  const pb::ModelInferResponse& message = result.message;
  const auto& raw = message.raw_output_contents();
  // With fewer entries than outputs, they can only belong to the outputs that need one.
  const bool entry_each = raw.size() >= message.outputs_size();
  auto next = raw.begin();
  result.outputs.reserve(message.outputs_size());
  for (const OutputTensor& tensor : message.outputs()) {
    Shape shape(tensor.shape().begin(), tensor.shape().end());
    const bool elsewhere = tensor.contents().ByteSizeLong() > 0 ||
                           tensor.parameters().count("shared_memory_region") > 0;
    std::string_view bytes;
    if (entry_each || (!elsewhere && next != raw.end())) {
      bytes = *next++;
    } else if (!elsewhere && std::count(shape.begin(), shape.end(), 0) == 0) {
      return {StatusCode::kDataLoss, "the server sent no data for its output " + tensor.name()};
    }
    if (bytes.empty() && tensor.contents().ByteSizeLong() > 0) {
      StatusOr<Buffer> packed = FromContents(tensor);
      if (!packed.ok()) return packed.status();
      bytes = result.converted.emplace_front(*std::move(packed)).view();
    } else if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(double) != 0 && !bytes.empty()) {
      // Some standard libraries keep a short string at an odd address.
      bytes = result.converted.emplace_front(Pack<char>(bytes)).view();
    }
    result.outputs.push_back({tensor.name(), tensor.datatype(), std::move(shape), bytes});
  }
  return {};
}

InferResult Complete(std::shared_ptr<Decoded> result) {
  const auto& parameters = result->message.parameters();
  const auto flag = parameters.find("triton_final_response");
  result->final =
      flag == parameters.end() || !flag->second.has_bool_param() || flag->second.bool_param();
  if (result->status.ok()) result->status = ReadOutputs(*result);
  if (!result->status.ok()) result->outputs.clear();
  return InferResult(std::move(result));
}

// No code travels with an error in a stream, but Parley starts the text with its name.
StatusCode CodeOf(std::string_view error) {
  const std::string_view name = error.substr(0, error.find(": "));
  for (int code = 1; code <= static_cast<int>(StatusCode::kUnauthenticated); ++code) {
    if (name == NameOf(static_cast<StatusCode>(code))) return static_cast<StatusCode>(code);
  }
  return StatusCode::kUnknown;
}

}  // namespace

Status Parse(const Message& bytes, google::protobuf::MessageLite& message) {
  PieceReader reader(bytes);
  if (message.ParseFromZeroCopyStream(&reader)) return {};
  return {StatusCode::kDataLoss,
          "the server's reply is not a valid " + std::string(message.GetTypeName())};
}

InferResult FailedResult(Status failure, const std::string& request_id) {
  auto result = std::make_shared<Decoded>();
  result->status = failure.ok() ? Status(StatusCode::kUnknown, "") : std::move(failure);
  result->message.set_id(request_id);
  return InferResult(std::move(result));
}

InferResult DecodeResponse(const Message& bytes, const std::string& request_id) {
  auto result = std::make_shared<Decoded>();
  Status status = Parse(bytes, result->message);
  return status.ok() ? Complete(std::move(result)) : FailedResult(std::move(status), request_id);
}

StatusOr<StreamResponse> DecodeStreamResponse(const Message& bytes) {
  pb::ModelStreamInferResponse outer;
  if (Status status = Parse(bytes, outer); !status.ok()) return status;
  auto result = std::make_shared<Decoded>();
  result->message.Swap(outer.mutable_infer_response());
  const std::string& error = outer.error_message();
  if (!error.empty()) result->status = {CodeOf(error), error};
  std::string id = result->message.id();
  if (std::string_view(id).substr(0, kGeneratedIdPrefix.size()) == kGeneratedIdPrefix)
    result->message.clear_id();
  return StreamResponse{Complete(std::move(result)), std::move(id)};
}

}  // namespace internal

InferResult::InferResult(Status failure)
    : InferResult(internal::FailedResult(std::move(failure), "")) {}

const inference::ModelInferResponse& InferResult::message() const {
  return static_cast<const internal::Decoded&>(*data_).message;
}

const std::string& InferResult::id() const { return message().id(); }
const std::string& InferResult::model() const { return message().model_name(); }
const std::string& InferResult::version() const { return message().model_version(); }

Parameters InferResult::parameters() const {
  Parameters parameters;
  for (const auto& [name, value] : message().parameters()) {
    if (value.has_bool_param()) parameters[name] = value.bool_param();
    if (value.has_int64_param()) parameters[name] = value.int64_param();
    if (value.has_uint64_param()) parameters[name] = value.uint64_param();
    if (value.has_double_param()) parameters[name] = value.double_param();
    if (value.has_string_param()) parameters[name] = value.string_param();
  }
  return parameters;
}

}  // namespace parley::client
