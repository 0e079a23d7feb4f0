// What front ends and models exchange: typed requests, and responses with typed events.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/clock.h"
#include "base/errors.h"
#include "parley/transcript.h"
#include "serving/carrier.h"
#include "serving/conversation.h"
#include "serving/embedding.h"
#include "serving/generation.h"
#include "serving/recognition.h"
#include "serving/sequence_key.h"
#include "serving/synthesis.h"
#include "serving/tensor.h"

namespace parley::serving {

class Sequence;
struct Request;

// What a tensor model, such as an ONNX one, takes. The tensors fit the model's spec.
struct Inference {
  std::vector<Tensor> inputs;
  std::vector<std::string> outputs;  // distinct
  // Both are for the model's queue. 0 leaves each to the model's config.
  uint64_t priority = 0;
  Clock::Duration timeout{0};
};

// In the order of Request::body.
enum class RequestKind {
  kInference,
  kRecognition,
  kGeneration,
  kConversation,
  kSynthesis,
  kEmbedding
};

// What SequenceTable adds to a request.
struct RequestContext {
  std::optional<Stopwatch> since_arrival;
  std::stop_token interruption;      // stops when a later kCancel of the sequence arrives
  std::shared_ptr<Sequence> source;  // the sequence that Generation::source names
  // Shows the sequence's later requests, under a lock, until the visitor returns false. Only for
  // use before the final response. May be null.
  std::function<void(absl::FunctionRef<bool(const Request&)>)> peek;
};

struct Request {
  RequestKind kind() const { return static_cast<RequestKind>(body.index()); }

  std::string id;  // the client's own, for traces and the log
  // Without an id, the request is a whole sequence by itself.
  SequenceId sequence_id;
  bool start = false;
  bool end = false;
  // On a START: the sequence needs no idle limit, since it ends with its carrier, which has one.
  bool tied_to_carrier = false;
  // Stands for the API key, and is empty without one. Owners share no sequence and no cached
  // prefix.
  std::string owner;
  ClientId client;                   // matters only with a sequence id
  std::shared_ptr<Carrier> carrier;  // may be null
  size_t bytes = 0;                  // about how much memory it holds, for the limits on queues

  std::variant<Inference, Recognition, Generation, VoiceInput, Synthesis, Embedding> body;
  // Why the request is malformed, if it is. It is still submitted, so that it is answered in its
  // turn and its sequence learns that a START or an END has failed.
  absl::Status defect;
  RequestContext context;
};

// When a request or a batch left its queue, and how the time after that was spent.
struct Timing {
  Clock::Time began;
  Clock::Duration input{0};
  Clock::Duration infer{0};
  Clock::Duration output{0};
  int items = 1;  // the batch size
};

// Nothing, or the event for each kind of request, in the same order.
using Event = std::variant<std::monostate, std::vector<Tensor>, Transcript, GenerationEvent,
                           voice::Event, Sound, Embeddings>;

struct Response {
  absl::Status status;  // an error is always final, and may blame a field (base/errors.h)
  Event event;
  bool final = true;
  // The sequence's next request may begin while this one goes on to its final response. Not for an
  // END.
  bool releases_turn = false;
  std::optional<Timing> timing;  // in a final response
};

// Takes a request's responses, one at a time, on any thread, and must not block. Exactly one
// response is final, and it comes last.
using Reply = absl::AnyInvocable<void(Response)>;

}  // namespace parley::serving
