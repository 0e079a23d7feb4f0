#include "serving/dispatcher.h"

#include <utility>
#include <variant>
#include <vector>

#include "base/memory_budget.h"
#include "serving/errors.h"

namespace parley::serving {

absl::StatusOr<ModelHandle> Dispatcher::Route(std::string_view name, std::string_view version,
                                              const std::string& owner, const ClientId& client,
                                              const SequenceId& continued) const {
  absl::StatusOr<ModelHandle> current = models_.Find(name, version);
  if (!IsSet(continued)) return current;
  std::vector<ModelHandle> candidates = models_.FindFormer(name, version);
  if (candidates.empty()) return current;
  if (current.ok()) candidates.insert(candidates.begin(), *current);
  absl::StatusOr<ModelHandle> begun_on = sequences_.BegunOn(candidates, owner, client, continued);
  return begun_on.ok() && *begun_on == nullptr ? current : begun_on;
}

void Dispatcher::Submit(ModelHandle model, Request request, Reply reply) const {
  Reply recorded = [record = Record(model, request),
                    reply = std::move(reply)](Response response) mutable {
    record.Add(response, std::holds_alternative<std::monostate>(response.event));
    reply(std::move(response));
  };
  Run(std::move(model), std::move(request), std::move(recorded));
}

void Dispatcher::Run(ModelHandle model, Request request, Reply reply) const {
  if (model->spec().has_sequences) {
    return sequences_.Submit(std::move(model), std::move(request), std::move(reply));
  }
  absl::Status refusal = model->Check(request);
  if (refusal.ok()) refusal = MemoryBudget::Shared().Admit();
  if (sequences_.draining()) refusal = ShuttingDown();
  if (!refusal.ok()) return reply({.status = std::move(refusal)});
  model->NewSequence()->Run(std::move(request), std::move(reply));
}

}  // namespace parley::serving
