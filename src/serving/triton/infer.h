// Triton's inference call, in plain values, on any kind of model. The adapter checks the tensors,
// reads them into the typed request that the model takes, and writes the model's events as tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "serving/dispatcher.h"
#include "serving/parameter_value.h"
#include "serving/request.h"
#include "serving/shared_memory.h"

namespace parley::serving {

// An output that is wanted in another form than the tensor itself.
struct Delivery {
  std::string output;
  int64_t classes = 0;  // see Classify
  std::optional<SharedSpan> shared;
};

// Fields that Request also has mean the same here.
struct InferRequest {
  // About how much memory the request holds.
  size_t ByteSize() const;
  // The sequence that the request continues, for Dispatcher::Route.
  SequenceId continued() const { return start ? SequenceId() : sequence_id; }

  std::string id;
  SequenceId sequence_id;
  bool start = false;
  bool end = false;
  std::string owner;
  ClientId client;
  std::shared_ptr<Carrier> carrier;

  std::vector<Tensor> inputs;
  std::vector<std::string> outputs;  // none means the model's usual ones
  Parameters parameters;
  std::vector<Delivery> deliveries;
  uint64_t priority = 0;
  Clock::Duration timeout{0};
  // The call has room for only one response, so the model's events are joined into it.
  bool unary = false;
  absl::Status defect;
};

struct InferResponse {
  absl::Status status;  // an error is always final
  std::vector<Tensor> outputs;
  bool final = true;
  std::vector<Delivery> shared;  // the outputs whose data went into shared memory
};

// The same rules hold as for Reply.
using InferReply = absl::AnyInvocable<void(InferResponse)>;

void Infer(const Dispatcher& dispatcher, ModelHandle model, InferRequest request, InferReply reply);
// For the plug-in, whose host keeps the statistics and the traces.
void Infer(SequenceTable& sequences, ModelHandle model, InferRequest request, InferReply reply);

// Gives the outputs for each successful response of one request. Where it gives none, only a final
// response goes out.
using OutputWriter = absl::AnyInvocable<std::vector<Tensor>(Response&)>;

struct Translation {
  Request request;  // with a defect if the tensors are at fault
  OutputWriter write;
};

// The first step of Infer. The model must outlive the result.
Translation Translate(const Model& model, InferRequest request);

}  // namespace parley::serving
