#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "serving/model.h"
#include "serving/repository.h"
#include "serving/request.h"
#include "serving/sequence_table.h"
#include "serving/tracer.h"

namespace parley::serving {

// Where every front end hands in its inference requests. Thread-safe. It and what it refers to
// must outlive them.
class Dispatcher {
 public:
  Dispatcher(const Repository& models, SequenceTable& sequences, Tracer& tracer, Clock& clock)
      : models_(models), sequences_(sequences), tracer_(tracer), clock_(clock) {}

  // The model for a request whose sequence fields are set. An open sequence stays with the model
  // that it began on, whatever has been loaded or unloaded since.
  absl::StatusOr<ModelHandle> Route(std::string_view name, std::string_view version,
                                    const Request& request) const;

  // Checks, runs, counts and traces the request, and delivers its outputs as it asks. `reply` may
  // be called before this returns.
  void Submit(ModelHandle model, Request request, Reply reply) const;

 private:
  const Repository& models_;
  SequenceTable& sequences_;
  Tracer& tracer_;
  Clock& clock_;
};

}  // namespace parley::serving
