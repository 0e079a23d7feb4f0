#include "serving/request_record.h"

#include <atomic>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace parley::serving {

RequestRecord::RequestRecord(ModelHandle model, std::string id, bool continues, Tracer& tracer,
                             const Clock& clock)
    : model_(std::move(model)),
      id_(std::move(id)),
      clock_(clock),
      trace_(tracer.Sample(model_->spec(), id_, arrived_)) {
  model_->statistics().AddArrival(continues);
}

void RequestRecord::Add(const Response& response, bool empty) {
  const Clock::Time now = clock_.Now();
  if (model_->spec().decoupled) {
    model_->statistics().AddResponse(response.status, empty, responses_++,
                                     now - std::exchange(latest_, now));
  }
  if (!response.final) return;
  if (trace_ != nullptr) trace_->Finish(response, now);
  model_->statistics().AddRequest(response, arrived_, now);
  Log(response.status, now);
}

// A message can quote what the client sent, so only the code is logged.
void RequestRecord::Log(const absl::Status& status, Clock::Time now) const {
  const bool fault = absl::IsInternal(status) || absl::IsUnknown(status);
  if (!fault && !LogsVerbosely()) return;
  const std::string line =
      absl::StrCat("model ", model_->spec().name, ": ", absl::StatusCodeToString(status.code()),
                   " after ", (now - arrived_) / std::chrono::microseconds(1), " us");
  static std::atomic<uint64_t> unnamed = 0;
  const std::string name = id_.empty() ? absl::StrCat("#", ++unnamed) : id_;
  fault ? LogError(line, name) : LogVerbose(line, name);
}

}  // namespace parley::serving
