#include "serving/dispatcher.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/memory_budget.h"
#include "base/status_macros.h"
#include "serving/classification.h"
#include "serving/meter.h"
#include "serving/validate.h"

namespace parley::serving {
namespace {

// What protobuf can carry, less room for names and shapes.
constexpr size_t kMaxResponseBytes = size_t{2047} << 20;

// Takes one request's responses on their way from the model to the front end.
struct Exchange {
  void operator()(Response response) {
    const ModelSpec& spec = model->spec();
    if (response.status.ok() && undelivered.ok()) undelivered = Deliver(response);
    // The model goes on to its final response, which then carries the error.
    if (!undelivered.ok()) {
      if (!response.final) return;
      response = {.status = undelivered};
    }
    const Clock::Time now = clock.Now();
    if (spec.decoupled) {
      if (responses == 0 && response.status.ok()) {
        const std::chrono::duration<double, std::milli> took = now - arrived;
        UpdateReadings(*model, [&](Readings& all) { all.first_response_ms.Add(took.count()); });
      }
      model->statistics().AddResponse(response, responses++, now - std::exchange(latest, now));
    }
    if (trace != nullptr) trace->AddResponse(response, now);
    if (response.final) Account(response, now);
    reply(std::move(response));
  }

  absl::Status Deliver(Response& response) const {
    const ModelSpec& spec = model->spec();
    for (const Delivery& delivery : deliveries) {
      const auto tensor = std::ranges::find(response.outputs, delivery.output, &Tensor::name);
      if (tensor == response.outputs.end()) continue;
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

  void Account(const Response& last, Clock::Time now) const {
    model->statistics().AddRequest(last, arrived, now);
    // A message can quote what the client sent, so only the code is logged.
    const bool fault = absl::IsInternal(last.status) || absl::IsUnknown(last.status);
    if (!fault && !LogsVerbosely()) return;
    const std::string line = absl::StrCat("model ", model->spec().name, ": ",
                                          absl::StatusCodeToString(last.status.code()), " after ",
                                          (now - arrived) / std::chrono::microseconds(1), " us");
    static std::atomic<uint64_t> unnamed = 0;
    const std::string name = id.empty() ? absl::StrCat("#", ++unnamed) : id;
    fault ? LogError(line, name) : LogVerbose(line, name);
  }

  ModelHandle model;
  Reply reply;
  const Clock& clock;
  std::string id;
  std::vector<Delivery> deliveries;
  std::unique_ptr<Trace> trace;
  Clock::Time arrived = clock.Now();
  Clock::Time latest = arrived;
  size_t responses = 0;
  absl::Status undelivered;
};

}  // namespace

absl::StatusOr<ModelHandle> Dispatcher::Route(std::string_view name, std::string_view version,
                                              const Request& request) const {
  absl::StatusOr<ModelHandle> current = models_.Find(name, version);
  if (request.start || std::holds_alternative<std::monostate>(request.sequence_id)) return current;
  const std::vector<ModelHandle> former = models_.FindFormer(name, version);
  if (former.empty() || (current.ok() && sequences_.IsOpenOn(**current, request))) return current;
  for (const ModelHandle& model : former) {
    if (sequences_.IsOpenOn(*model, request)) return model;
  }
  return current;
}

void Dispatcher::Submit(ModelHandle model, Request request, Reply reply) const {
  const ModelSpec& spec = model->spec();
  model->statistics().AddArrival();
  if (request.defect.ok()) request.defect = CheckDeliveries(spec, request);
  Exchange exchange{.model = model,
                    .reply = std::move(reply),
                    .clock = clock_,
                    .id = request.id,
                    .deliveries = std::move(request.deliveries)};
  exchange.trace = tracer_.Sample(spec, request, exchange.arrived);
  if (spec.has_sequences) {
    sequences_.Submit(std::move(model), std::move(request), std::move(exchange));
    return;
  }
  absl::Status refusal = request.defect.ok() ? Validate(spec, request) : request.defect;
  if (refusal.ok()) refusal = MemoryBudget::Shared().Admit();
  if (sequences_.draining()) refusal = absl::UnavailableError("the server is shutting down");
  if (refusal.ok()) {
    model->NewSequence()->Run(std::move(request), std::move(exchange));
  } else {
    exchange({.status = std::move(refusal)});
  }
}

}  // namespace parley::serving
