// What front ends and models exchange. Plain values, apart from Carrier.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "base/clock.h"
#include "parley/transcript.h"
#include "serving/shared_memory.h"
#include "serving/tensor.h"

namespace parley::serving {

class Sequence;
class Upload;

// The integer 7 and the string "7" are different ids.
using SequenceId = std::variant<std::monostate, uint64_t, std::string>;

using Parameter = std::variant<bool, int64_t, double, std::string>;

// The call or connection on which requests arrive. Thread-safe.
class Carrier {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void OnCarrierLost() = 0;
  };

  // The client has ended it in good order. Its sequences may go on elsewhere.
  void Close() { closed_ = true; }
  bool closed() const { return closed_; }

  // It was cancelled or cut off; see SequenceTable::Lose.
  bool lost() const { return lost_; }
  // Tells the watcher once of a loss that is still to come, however often it asks.
  void Watch(std::weak_ptr<Watcher> watcher);

  // The size of the responses that wait for the client to read them. A model that gives many
  // responses to one request holds back while this is large.
  size_t unsent_bytes() const { return unsent_bytes_; }
  void set_unsent_bytes(size_t bytes) { unsent_bytes_ = bytes; }

 private:
  friend class SequenceTable;

  // False if it was lost already.
  bool Lose();

  std::atomic<bool> closed_ = false;
  std::atomic<bool> lost_ = false;
  std::atomic<size_t> unsent_bytes_ = 0;
  std::mutex mutex_;
  std::set<std::weak_ptr<Watcher>, std::owner_less<>> watchers_;  // guarded by mutex_
};

// An output that is wanted in another form than the tensor itself.
struct Delivery {
  std::string output;
  int64_t classes = 0;  // see Classify
  std::optional<SharedSpan> shared;
};

struct Request {
  std::string id;  // the client's own, for traces and the log
  // Without an id, the request is a whole sequence by itself.
  SequenceId sequence_id;
  bool start = false;
  bool end = false;
  // Who sent it. Each owner has sequence ids of its own, and cannot reach those of another.
  std::string owner;
  std::shared_ptr<Carrier> carrier;  // may be null

  std::vector<Tensor> inputs;
  std::vector<std::string> outputs;  // none means all that the model lists
  std::vector<std::pair<std::string, Parameter>> parameters;
  std::vector<Delivery> deliveries;
  // These two act on the queue of an ordinary model. 0 leaves each to its config.
  uint64_t priority = 0;
  Clock::Duration timeout{0};
  // The caller can take only one response, so the model joins what it has into one.
  bool joined = false;
  // A speech model answers with `transcripts` instead of tensors. `outputs` still say how much of a
  // partial result is wanted.
  bool plain = false;
  // On a START: the sequence has no idle limit, since it ends with its carrier, which has one.
  bool tied = false;
  // For a speech model, instead of inputs: a whole encoded file that is not in memory.
  std::shared_ptr<Upload> upload;

  // SequenceTable sets these three; see Intent for the last two.
  std::optional<Stopwatch> since_arrival;
  std::stop_token interruption;
  std::shared_ptr<Sequence> source;

  // Why the request is malformed, if it is. It is still submitted, so that it is answered in its
  // turn and its sequence learns that a START or an END has failed.
  absl::Status defect;

  const Tensor* FindInput(std::string_view name) const;
  // About how much memory it holds.
  size_t ByteSize() const;
};

// When a request or a batch left its queue, and how the time after that was spent.
struct Timing {
  Clock::Time began;
  Clock::Duration input{0};
  Clock::Duration infer{0};
  Clock::Duration output{0};
  int items = 1;  // its batch size
};

struct Response {
  absl::Status status;  // an error is always final
  std::vector<Tensor> outputs;
  std::vector<Transcript> transcripts;  // see Request::plain
  bool final = true;
  // The sequence's next request may begin, while this one goes on to its final response. Not for an
  // END. With no outputs, such a response is only for SequenceTable, and goes no further.
  bool releases = false;
  std::optional<Timing> timing;  // of a final response
  std::vector<Delivery> shared;  // the outputs whose data went into shared memory
};

// Takes a request's responses, one at a time, on any thread, and must not block. Exactly one
// response is final, and it comes last.
using Reply = absl::AnyInvocable<void(Response)>;

}  // namespace parley::serving
