#include "serving/batching/stateful_sequence.h"

#include "base/errors.h"
#include "base/files.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace parley::serving {
namespace {

constexpr size_t kMaxInitialStateBytes = 64 << 20;

Shape OneItem(const ModelSpec& model, Shape dims) {
  if (model.max_batch_size > 0) dims.insert(dims.begin(), 1);
  return dims;
}

absl::StatusOr<std::string> IdElement(const ControlInput& control, const SequenceId& id) {
  const auto* text = std::get_if<std::string>(&id);
  const auto* number = std::get_if<uint64_t>(&id);
  const bool wants_text = control.type == DataType::kBytes;
  if (wants_text ? number != nullptr : text != nullptr) {
    return Invalid("the model's control input ", Quote(control.name), " is ",
                   ConfigName(control.type), ", so the sequence_id must be ",
                   wants_text ? "a string" : "an integer");
  }
  if (!wants_text) return BytesOf(number ? *number : 0).substr(0, ElementBytes(control.type));
  std::string data;
  AppendBytesElement(text ? *text : "", data);
  return data;
}

absl::Status AddControl(const ModelSpec& model, const ControlInput& control, Request& request) {
  using enum ControlInput::Kind;
  const bool is_set = control.kind == kStart ? request.start : control.kind != kEnd || request.end;
  std::string data = is_set ? control.if_true : control.if_false;
  if (control.kind == kSequenceId) {
    PARLEY_ASSIGN_OR_RETURN(data, IdElement(control, request.sequence_id));
  }
  std::get<Inference>(request.body)
      .inputs.push_back({control.name, control.type, OneItem(model, {1}), std::move(data)});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> MakeInitialState(const ModelSpec& spec,
                                                     const std::filesystem::path& folder) {
  std::vector<Tensor> tensors;
  for (const StateTensor& state : spec.states) {
    Tensor& tensor =
        tensors.emplace_back(Tensor{state.input, state.type, OneItem(spec, state.initial_dims)});
    // Zero bytes also make empty BYTES elements.
    size_t bytes = state.type == DataType::kBytes ? sizeof(uint32_t) : ElementBytes(state.type);
    for (const int64_t size : tensor.shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > kMaxInitialStateBytes) {
        return Invalid("the state ", Quote(state.input), " starts with shape ",
                       ShapeText(tensor.shape), ", but may have at most ", kMaxInitialStateBytes,
                       " bytes");
      }
    }
    if (state.initial_file.empty()) {
      tensor.data.resize(bytes);
    } else {
      const auto file = folder / "initial_state" / state.initial_file;
      PARLEY_ASSIGN_OR_RETURN(tensor.data, ReadFile(file, kMaxInitialStateBytes));
    }
    PARLEY_RETURN_IF_ERROR(CheckContents(tensor));
  }
  return tensors;
}

void StatefulSequence::Run(Request request, Reply reply) {
  const ModelSpec& spec = model_->spec();
  for (const ControlInput& control : spec.controls) {
    if (absl::Status status = AddControl(spec, control, request); !status.ok()) {
      reply({.status = std::move(status)});
      return;
    }
  }
  auto& inference = std::get<Inference>(request.body);
  // A copy, so that a request that fails leaves the state as it was.
  for (const Tensor& state : state_.empty() ? initial_state_ : state_) {
    inference.inputs.push_back(state);
    request.bytes += state.data.size();
  }
  const size_t wanted = inference.outputs.size();
  for (const StateTensor& state : spec.states) AddOnce(state.output, inference.outputs);
  batcher_.Submit(std::move(request), [self = shared_from_this(), wanted,
                                       reply = std::move(reply)](Response response) mutable {
    if (response.status.ok()) self->TakeState(response, wanted);
    reply(std::move(response));
  });
}

void StatefulSequence::TakeState(Response& response, size_t wanted) {
  const ModelSpec& spec = model_->spec();
  auto& outputs = std::get<std::vector<Tensor>>(response.event);
  std::vector<Tensor> next;
  for (const StateTensor& state : spec.states) {
    Tensor& tensor = next.emplace_back(*FindTensor(outputs, state.output));
    if (spec.max_batch_size > 0 && (tensor.shape.empty() || tensor.shape[0] != 1)) {
      response = {.status = absl::InternalError(absl::StrCat(
                      "the state ", Quote(state.output), " has shape ", ShapeText(tensor.shape),
                      ", with no batch dimension; set max_batch_size to 0"))};
      return;
    }
    tensor.name = state.input;
  }
  state_ = std::move(next);
  outputs.resize(wanted);
}

}  // namespace parley::serving
