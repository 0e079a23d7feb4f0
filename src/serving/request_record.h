#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "base/clock.h"
#include "serving/model.h"
#include "serving/request.h"
#include "serving/tracer.h"

namespace parley::serving {

// Counts, traces and logs one request, from its arrival to its final response. For one thread at a
// time.
class RequestRecord {
 public:
  // `continues` is true for a later request of a sequence.
  RequestRecord(ModelHandle model, std::string id, bool continues, Tracer& tracer,
                const Clock& clock);

  // Null unless the request is traced.
  Trace* trace() const { return trace_.get(); }
  // Call it before the client gets the response. `empty` says that the response carries no data.
  void Add(const Response& response, bool empty);

 private:
  void Log(const absl::Status& status, Clock::Time now) const;

  ModelHandle model_;
  std::string id_;
  const Clock& clock_;
  Clock::Time arrived_ = clock_.Now();
  Clock::Time latest_ = arrived_;
  size_t responses_ = 0;
  std::unique_ptr<Trace> trace_;
};

}  // namespace parley::serving
