#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "serving/model.h"
#include "serving/repository.h"
#include "serving/request.h"
#include "serving/request_record.h"
#include "serving/sequence_table.h"
#include "serving/tracer.h"

namespace parley::serving {

// Where every front end hands in its requests. Thread-safe. The dispatcher and what it refers to
// must outlive them.
class Dispatcher {
 public:
  Dispatcher(const Repository& models, SequenceTable& sequences, Tracer& tracer, Clock& clock)
      : models_(models), sequences_(sequences), tracer_(tracer), clock_(clock) {}

  // The model for a request. `continued` is the sequence that it continues, if any: that stays with
  // the model that it began on, whatever has been loaded or unloaded since.
  absl::StatusOr<ModelHandle> Route(std::string_view name, std::string_view version,
                                    const std::string& owner, const ClientId& client,
                                    const SequenceId& continued) const;

  // Admits, orders, runs and records the request. `reply` may be called before this returns.
  void Submit(ModelHandle model, Request request, Reply reply) const;

  // The two halves of Submit, for a caller that may fail or drop a response before it counts.
  template <typename AnyRequest>
  RequestRecord Record(ModelHandle model, const AnyRequest& request) const {
    const bool continues = IsSet(request.sequence_id) && !request.start;
    return {std::move(model), request.id, continues, tracer_, clock_};
  }
  void Run(ModelHandle model, Request request, Reply reply) const;

 private:
  const Repository& models_;
  SequenceTable& sequences_;
  Tracer& tracer_;
  Clock& clock_;
};

}  // namespace parley::serving
