#include <google/protobuf/io/coded_stream.h>

#include <climits>
#include <utility>

#include "codec.h"
#include "parley/client/messages.h"

namespace parley::client::internal {
namespace {

namespace pb = inference;
using ParameterMap = google::protobuf::Map<std::string, pb::InferParameter>;

// Below this, a copy costs less than another piece does.
constexpr size_t kMinSharedBytes = 4096;
constexpr size_t kMaxMessageBytes = INT_MAX;
// The tag of a raw_input_contents entry, which its length follows as a varint.
constexpr char kRawInputTag = pb::ModelInferRequest::kRawInputContentsFieldNumber << 3 | 2;
constexpr size_t kMaxVarintBytes = 5;

Status TooLarge() {
  return {
      StatusCode::kResourceExhausted,
      "the request is larger than the protocol's limit of 2 GiB; split it, or use shared memory"};
}

bool IsShared(const Buffer& buffer) {
  return buffer.owner() != nullptr && buffer.size() >= kMinSharedBytes;
}

// Everything of a request but its tensors' bytes.
class Header {
 public:
  Header(const InferRequest& request, const std::string& id, bool empty_final_response) {
    message_.set_model_name(Text("the model's name", request.model));
    message_.set_model_version(Text("the model's version", request.version));
    message_.set_id(Text("the request's id", id));
    ParameterMap& parameters = *message_.mutable_parameters();
    Add(request.parameters, parameters);
    AddScheduling(request, parameters);
    if (empty_final_response) parameters["triton_enable_empty_final_response"].set_bool_param(true);
    for (const Input& input : request.inputs) {
      auto& tensor = *message_.add_inputs();
      tensor.set_name(Text("an input's name", input.name));
      tensor.set_datatype(Text("an input's datatype", input.datatype));
      tensor.mutable_shape()->Add(input.shape.begin(), input.shape.end());
      Add(input.parameters, *tensor.mutable_parameters());
      if (input.shared_memory) Add(*input.shared_memory, *tensor.mutable_parameters());
    }
    for (const RequestedOutput& output : request.outputs) {
      auto& tensor = *message_.add_outputs();
      tensor.set_name(Text("an output's name", output.name));
      ParameterMap& map = *tensor.mutable_parameters();
      Add(output.parameters, map);
      if (output.shared_memory) Add(*output.shared_memory, map);
      if (output.class_count != 0) map["classification"].set_int64_param(output.class_count);
    }
  }

  const Status& status() const { return status_; }
  const pb::ModelInferRequest& message() const { return message_; }

 private:
  std::string Text(std::string_view what, const std::string& text) {
    if (status_.ok()) status_ = CheckUtf8(what, text);
    return text;
  }

  void Add(const Parameters& parameters, ParameterMap& map) {
    for (const auto& [name, value] : parameters) {
      pb::InferParameter& out = map[Text("a parameter's name", name)];
      if (const auto* in = std::get_if<bool>(&value)) out.set_bool_param(*in);
      if (const auto* in = std::get_if<int64_t>(&value)) out.set_int64_param(*in);
      if (const auto* in = std::get_if<uint64_t>(&value)) out.set_uint64_param(*in);
      if (const auto* in = std::get_if<double>(&value)) out.set_double_param(*in);
      if (const auto* in = std::get_if<std::string>(&value)) {
        out.set_string_param(Text("the parameter " + name, *in));
      }
    }
  }

  void Add(const SharedMemoryRange& range, ParameterMap& map) {
    map["shared_memory_region"].set_string_param(Text("a region's name", range.region));
    map["shared_memory_byte_size"].set_int64_param(range.byte_size);
    if (range.offset != 0) map["shared_memory_offset"].set_int64_param(range.offset);
  }

  void AddScheduling(const InferRequest& request, ParameterMap& map) {
    if (const auto* number = std::get_if<uint64_t>(&request.sequence_id)) {
      // Servers refuse uint64_param here, and read this one as unsigned.
      if (*number != 0) map["sequence_id"].set_int64_param(static_cast<int64_t>(*number));
    } else if (const auto& text = std::get<std::string>(request.sequence_id); !text.empty()) {
      map["sequence_id"].set_string_param(Text("the sequence's id", text));
    }
    if (request.sequence_start) map["sequence_start"].set_bool_param(true);
    if (request.sequence_end) map["sequence_end"].set_bool_param(true);
    if (request.priority > INT64_MAX) {
      map["priority"].set_uint64_param(request.priority);
    } else if (request.priority != 0) {
      map["priority"].set_int64_param(request.priority);  // older servers take no other type
    }
    if (request.queue_timeout.count() != 0) {
      map["timeout"].set_int64_param(request.queue_timeout.count());
    }
  }

  pb::ModelInferRequest message_;
  Status status_;
};

// Protobuf's fields may come in any order, so the tensors follow the serialized header as they are.
StatusOr<Message> Encode(const InferRequest& request, const Header& header) {
  if (!header.status().ok()) return header.status();
  size_t copied = header.message().ByteSizeLong();
  size_t total = copied;
  for (const Input& input : request.inputs) {
    copied += 1 + kMaxVarintBytes;
    total += 1 + kMaxVarintBytes;
    for (const Buffer& buffer : input.data) {
      if (buffer.size() == 0) continue;
      if (buffer.data() == nullptr || input.shared_memory) {
        return Status(StatusCode::kInvalidArgument,
                      "the input " + input.name +
                          (input.shared_memory ? " has both data and shared memory; give one"
                                               : " has a null pointer for its data"));
      }
      total += buffer.size();
      if (buffer.size() > kMaxMessageBytes || total > kMaxMessageBytes) return TooLarge();
      if (!IsShared(buffer)) copied += buffer.size();
    }
  }
  if (total > kMaxMessageBytes) return TooLarge();

  const auto bytes = std::make_shared<std::string>();
  bytes->reserve(copied);  // it never grows, so pieces can point into it
  if (!header.message().AppendToString(bytes.get())) return TooLarge();
  Message message;
  size_t cut = 0;
  const auto cut_piece = [&] {
    if (bytes->size() == cut) return;
    message.push_back(Buffer::Share(bytes, bytes->data() + cut, bytes->size() - cut));
    cut = bytes->size();
  };
  for (const Input& input : request.inputs) {
    if (input.shared_memory) continue;
    uint8_t length[kMaxVarintBytes];
    uint8_t* end = google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(
        static_cast<uint32_t>(SizeOf(input.data)), length);
    bytes->append(1, kRawInputTag).append(reinterpret_cast<const char*>(length), end - length);
    for (const Buffer& buffer : input.data) {
      if (IsShared(buffer)) {
        cut_piece();
        message.push_back(buffer);
      } else {
        bytes->append(buffer.view());
      }
    }
  }
  cut_piece();
  return message;
}

bool IsUtf8(std::string_view text) {
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<unsigned char>(text[i++]);
    if (lead < 0x80) continue;
    const size_t rest = lead >= 0xF0 ? 3 : lead >= 0xE0 ? 2 : 1;
    if (lead < 0xC2 || lead > 0xF4 || rest > text.size() - i) return false;
    uint32_t point = lead & (0x3F >> rest);
    for (const size_t end = i + rest; i < end; ++i) {
      if ((text[i] & 0xC0) != 0x80) return false;
      point = point << 6 | (text[i] & 0x3F);
    }
    const uint32_t least = rest == 3 ? 0x10000 : rest == 2 ? 0x800 : 0x80;
    if (point < least || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000)) return false;
  }
  return true;
}

}  // namespace

Status CheckUtf8(std::string_view what, std::string_view text) {
  if (IsUtf8(text)) return {};
  return {StatusCode::kInvalidArgument, std::string(what) + " is not valid UTF-8"};
}

StatusOr<Message> EncodeRequest(const InferRequest& request) {
  return Encode(request, Header(request, request.id, /*empty_final_response=*/false));
}

StatusOr<Message> EncodeStreamRequest(const InferRequest& request, const std::string& id) {
  return Encode(request, Header(request, id, request.empty_final_response));
}

StatusOr<Message> Serialize(const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > kMaxMessageBytes) return TooLarge();
  return Message{Buffer::Own(message.SerializeAsString())};
}

}  // namespace parley::client::internal
