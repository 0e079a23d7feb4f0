#include "serving/triton/infer.h"

#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/triton/classification.h"
#include "serving/triton/translators.h"

namespace parley::serving {
namespace {

// What protobuf can carry, less room for names and shapes.
constexpr size_t kMaxResponseBytes = size_t{2047} << 20;

absl::StatusOr<OutputWriter> TranslateInference(const ModelSpec& model, InferRequest request,
                                                Inference& inference) {
  if (request.unary && model.decoupled) {
    return absl::UnimplementedError("the model is decoupled; use a stream");
  }
  inference = {.inputs = std::move(request.inputs),
               .outputs = WantedOutputs(model, request),
               .priority = request.priority,
               .timeout = request.timeout};
  return [](Response& response) {
    auto* outputs = std::get_if<std::vector<Tensor>>(&response.event);
    return outputs == nullptr ? std::vector<Tensor>() : std::move(*outputs);
  };
}

absl::StatusOr<OutputWriter> TranslateBody(const Model& model, InferRequest request,
                                           Request& typed) {
  PARLEY_RETURN_IF_ERROR(request.defect);
  PARLEY_RETURN_IF_ERROR(Validate(model.spec(), request));
  const Capabilities can = model.capabilities();
  if (can.Takes(RequestKind::kInference)) {
    return TranslateInference(model.spec(), std::move(request), typed.body.emplace<Inference>());
  }
  if (!IsSet(request.sequence_id)) request.start = request.end = true;
  if (can.takes == RequestKind::kRecognition) {
    return TranslateSpeech(model.spec(), *can.recognizer, std::move(request),
                           typed.body.emplace<Recognition>());
  }
  if (can.takes == RequestKind::kGeneration) {
    return TranslateLanguage(*can.engine, std::move(request), typed.body.emplace<Generation>());
  }
  if (can.takes == RequestKind::kSynthesis) {
    return TranslateSynthesis(model.spec(), can.synthesizer->info(), request,
                              typed.body.emplace<Synthesis>());
  }
  return TranslateVoice(std::move(request), typed.body.emplace<VoiceInput>());
}

// Takes one request's responses on their way from the model to the front end.
struct Responder {
  void operator()(Response response) {
    InferResponse out{.final = response.final};
    if (response.status.ok() && failure.ok()) {
      failure = Catch([&] {
        out.outputs = write(response);
        return Deliver(out);
      });
    }
    if (!failure.ok()) {
      // The model still goes on to its final response, which then carries the error.
      if (!response.final) return;
      out = {};
      response = {.status = failure};
    }
    if (!out.final && out.outputs.empty()) return;
    out.status = response.status;
    if (record) {
      if (record->trace() != nullptr) record->trace()->AddOutputs(out.outputs);
      record->Add(response, out.outputs.empty());
    }
    reply(std::move(out));
  }

  absl::Status Deliver(InferResponse& response) const {
    const ModelSpec& spec = model->spec();
    for (const Delivery& delivery : deliveries) {
      Tensor* tensor = FindTensor(response.outputs, delivery.output);
      if (tensor == nullptr) continue;
      if (delivery.shared) {
        PARLEY_RETURN_IF_ERROR(delivery.shared->Write(std::exchange(tensor->data, {})));
        response.shared.push_back(delivery);
      } else {
        const auto& labels = FindTensor(spec.outputs, delivery.output)->labels;
        PARLEY_ASSIGN_OR_RETURN(
            *tensor, Classify(*tensor, spec.max_batch_size > 0, delivery.classes, labels));
      }
    }
    size_t bytes = 0;
    for (const Tensor& tensor : response.outputs) bytes += tensor.data.size();
    if (bytes <= kMaxResponseBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat("the outputs have ", bytes,
                                                     " bytes, but a response holds at most ",
                                                     kMaxResponseBytes, "; send a smaller batch"));
  }

  ModelHandle model;
  std::vector<Delivery> deliveries;
  InferReply reply;
  std::optional<RequestRecord> record;
  OutputWriter write;
  absl::Status failure;
};

}  // namespace

size_t InferRequest::ByteSize() const {
  size_t size = id.size();
  for (const Tensor& input : inputs) {
    size += sizeof(input) + input.name.size() + input.shape.size() * 8 + input.data.size();
  }
  for (const std::string& output : outputs) size += sizeof(std::string) + output.size();
  for (const auto& [key, value] : parameters) {
    const auto* text = std::get_if<std::string>(&value);
    size += sizeof(value) + key.size() + (text != nullptr ? text->size() : 0);
  }
  return size;
}

std::vector<std::string> WantedOutputs(const ModelSpec& model, const InferRequest& request) {
  std::vector<std::string> names;
  for (const std::string& name : request.outputs) AddOnce(name, names);
  if (!names.empty()) return names;
  for (const TensorSpec& output : model.outputs) {
    if (output.listed) names.push_back(output.name);
  }
  return names;
}

Translation Translate(const Model& model, InferRequest request) {
  Translation result{.request = {.id = request.id,
                                 .sequence_id = request.sequence_id,
                                 .start = request.start,
                                 .end = request.end,
                                 .owner = std::move(request.owner),
                                 .client = std::move(request.client),
                                 .carrier = std::move(request.carrier),
                                 .bytes = request.ByteSize()}};
  result.request.defect = Catch([&] {
    PARLEY_ASSIGN_OR_RETURN(result.write, TranslateBody(model, std::move(request), result.request));
    return absl::OkStatus();
  });
  return result;
}

void Infer(const Dispatcher& dispatcher, ModelHandle model, InferRequest request,
           InferReply reply) {
  Responder responder{model, request.deliveries, std::move(reply),
                      dispatcher.Record(model, request)};
  if (Trace* trace = responder.record->trace(); trace != nullptr && request.defect.ok()) {
    trace->AddInputs(request.inputs);
  }
  Translation translation = Translate(*model, std::move(request));
  responder.write = std::move(translation.write);
  dispatcher.Run(std::move(model), std::move(translation.request), std::move(responder));
}

void Infer(SequenceTable& sequences, ModelHandle model, InferRequest request, InferReply reply) {
  Responder responder{model, request.deliveries, std::move(reply)};
  Translation translation = Translate(*model, std::move(request));
  responder.write = std::move(translation.write);
  sequences.Submit(std::move(model), std::move(translation.request), std::move(responder));
}

}  // namespace parley::serving
