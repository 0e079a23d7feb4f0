#include "convert.h"

#include <charconv>
#include <optional>

#include "parley/client/messages.h"

namespace parley::client::compat {

struct TensorAccess {
  static std::vector<Buffer> DataOf(const tc::InferInput& input) {
    std::vector<Buffer> data;
    data.reserve(input.pieces_.size());
    for (const auto& piece : input.pieces_) {
      data.push_back(Buffer::Share(piece.owner, piece.bytes, piece.size));
    }
    return data;
  }
};

namespace {

Status Invalid(std::string message) { return {StatusCode::kInvalidArgument, std::move(message)}; }

// Programs pass UINT64_MAX for "never"; a century fits every clock.
std::chrono::microseconds Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kCentury = std::chrono::hours(100 * 365 * 24);
  return std::chrono::microseconds(std::min<uint64_t>(count, kCentury.count()));
}

template <typename Number>
std::optional<Parameter> ParseNumber(const std::string& text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

std::optional<Parameter> ParseParameter(const tc::RequestParameter& parameter) {
  const auto& [name, value, type] = parameter;
  if (type == "string") return value;
  if (type == "int") return ParseNumber<int64_t>(value);
  if (type == "double") return ParseNumber<double>(value);
  if (type == "bool" && (value == "true" || value == "false")) return value == "true";
  return std::nullopt;
}

std::optional<SharedMemoryRange> RangeOf(const tc::NamedTensor& tensor) {
  if (!tensor.IsSharedMemory()) return std::nullopt;
  SharedMemoryRange range;
  tensor.SharedMemoryInfo(&range.region, &range.byte_size, &range.offset);
  return range;
}

class Result final : public tc::InferResult {
 public:
  explicit Result(const client::InferResult& result) : result_(result) {}

  tc::Error RequestStatus() const override { return ToError(result_.status()); }
  tc::Error ModelName(std::string* name) const override { return Give(result_.model(), name); }
  tc::Error ModelVersion(std::string* version) const override {
    return Give(result_.version(), version);
  }
  tc::Error Id(std::string* id) const override { return Give(result_.id(), id); }

  tc::Error Shape(const std::string& output, std::vector<int64_t>* shape) const override {
    const Output* found = result_.Find(output);
    return found ? Give(found->shape, shape) : Absent(output);
  }

  tc::Error Datatype(const std::string& output, std::string* datatype) const override {
    const Output* found = result_.Find(output);
    return found ? Give(found->datatype, datatype) : Absent(output);
  }

  tc::Error RawData(const std::string& output, const uint8_t** bytes,
                    size_t* byte_size) const override {
    const Output* found = result_.Find(output);
    if (found == nullptr) return Absent(output);
    *bytes = reinterpret_cast<const uint8_t*>(found->bytes.data());
    return Give(found->bytes.size(), byte_size);
  }

  tc::Error StringData(const std::string& output,
                       std::vector<std::string>* elements) const override {
    StatusOr<std::vector<std::string>> strings = result_.Strings(output);
    return strings.ok() ? Give(*std::move(strings), elements) : ToError(strings.status());
  }

  tc::Error IsFinalResponse(bool* is_final) const override {
    return Give(result_.final(), is_final);
  }
  tc::Error IsNullResponse(bool* is_null) const override {
    return Give(result_.final() && result_.outputs().empty(), is_null);
  }
  std::string DebugString() const override { return result_.message().DebugString(); }

 private:
  template <typename T>
  static tc::Error Give(T value, T* place) {
    if (place == nullptr) return tc::Error("the place for the answer is null");
    *place = std::move(value);
    return tc::Error();
  }

  tc::Error Absent(const std::string& output) const {
    return ToError(result_.Bytes(output).status());
  }

  const client::InferResult result_;
};

}  // namespace

tc::Error ToError(const Status& status) { return tc::Error(status.ok() ? "" : status.message()); }

CallOptions ToCallOptions(const Headers& headers, uint64_t timeout_us, Compression compression) {
  CallOptions options;
  options.timeout = Microseconds(timeout_us);
  options.headers = headers;
  options.compression = compression;
  return options;
}

StatusOr<InferRequest> ToRequest(const tc::InferOptions& options, const Inputs& inputs,
                                 const Outputs& outputs) {
  InferRequest request(options.model_name_);
  request.version = options.model_version_;
  request.id = options.request_id_;
  if (options.sequence_id_ != 0 || !options.sequence_id_str_.empty()) {
    request.sequence_id = options.sequence_id_ != 0 ? SequenceId(options.sequence_id_)
                                                    : SequenceId(options.sequence_id_str_);
    request.sequence_start = options.sequence_start_;
    request.sequence_end = options.sequence_end_;
  }
  request.priority = options.priority_;
  request.queue_timeout = Microseconds(options.server_timeout_);
  request.timeout = Microseconds(options.client_timeout_);
  request.empty_final_response = options.triton_enable_empty_final_response_;
  for (const auto& [name, parameter] : options.request_parameters) {
    std::optional<Parameter> value = ParseParameter(parameter);
    if (!value) {
      return Invalid("the request parameter " + name + " has the type \"" + parameter.type +
                     "\" and the value \"" + parameter.value +
                     "\"; give a string, an int, a double, or a bool that is true or false");
    }
    request.parameters[name] = *std::move(value);
  }
  for (const tc::InferInput* input : inputs) {
    if (input == nullptr) return Invalid("an input is null");
    Input& added = request.inputs.emplace_back();
    added.name = input->Name();
    added.datatype = input->Datatype();
    added.shape = input->Shape();
    added.shared_memory = RangeOf(*input);
    if (!added.shared_memory) added.data = TensorAccess::DataOf(*input);
  }
  for (const tc::InferRequestedOutput* output : outputs) {
    if (output == nullptr) return Invalid("a requested output is null");
    RequestedOutput& added = request.outputs.emplace_back(output->Name());
    added.class_count = output->ClassificationCount();
    added.shared_memory = RangeOf(*output);
  }
  return request;
}

StatusOr<std::vector<InferRequest>> ToRequests(const std::vector<tc::InferOptions>& options,
                                               const std::vector<Inputs>& inputs,
                                               const std::vector<Outputs>& outputs) {
  const auto mismatch = [&](size_t count, const std::string& what) {
    return Invalid("there are " + std::to_string(inputs.size()) + " requests but " +
                   std::to_string(count) + " " + what + "; give one for each, or one for all");
  };
  if (options.size() != 1 && options.size() != inputs.size()) {
    return mismatch(options.size(), "options");
  }
  if (outputs.size() > 1 && outputs.size() != inputs.size()) {
    return mismatch(outputs.size(), "lists of outputs");
  }
  const Outputs all;
  std::vector<InferRequest> requests;
  for (size_t i = 0; i < inputs.size(); ++i) {
    StatusOr<InferRequest> request = ToRequest(options[i % options.size()], inputs[i],
                                               outputs.empty() ? all : outputs[i % outputs.size()]);
    if (!request.ok()) return request.status();
    requests.push_back(*std::move(request));
  }
  return requests;
}

std::unique_ptr<tc::InferResult> ToResult(const InferResult& result) {
  return std::make_unique<Result>(result);
}

}  // namespace parley::client::compat
