// The life of every sequence in a server, for all models and front ends.
//
// A sequence's requests run one at a time, in order of arrival, and each takes effect in its turn:
//
//   START           takes a slot, or begins afresh in the slot that its id already has
//   END             frees the slot, before the final response leaves
//   refused START   leaves no sequence with that id
//   other refusals  leave the sequence as it was
//
// Only an interruption (the op kCancel) acts ahead of its turn. Earlier requests still reach the
// model in order, which ends them at once with CANCELLED; a START that ends so keeps its sequence.
//
// A request that releases its turn (see Response) runs on beside the later ones. It keeps its
// sequence from being idle, and is cancelled if the sequence ends first.
//
// The slot is also freed when the sequence has had nothing queued or running for its model's idle
// limit, and when the carrier of its latest request, or of a released one, is lost. A sequence is
// abandoned once its END has been refused or its carrier has closed. It can still be continued, but
// it gives its slot to any new sequence that finds none free.
//
// A START makes a sequence of its own client (see ClientId), and never touches another. A request
// without START whose client has no token and no such sequence, not even one that ended for a
// reason, looks further:
//
//   a sequence that no open stream holds   is taken over from the same connection or, failing
//                                          that, from any connection with the same API key
//   one that an open stream holds          answers only cancel, status and clone, and only in
//                                          unary calls on that stream's connection
//
// A request that could mean two sequences is refused.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/clock.h"
#include "serving/model.h"
#include "serving/request.h"
#include "serving/sequence_key.h"

namespace parley::serving {

struct SequenceLimits {
  int max_sequences = 1000;
  // A sequence that has this much waiting takes no more.
  size_t max_queued_requests = 1024;
  size_t max_queued_bytes = size_t{16} << 20;
};

// Thread-safe. It must be owned by a shared_ptr, which running requests share.
class SequenceTable : public std::enable_shared_from_this<SequenceTable> {
 public:
  SequenceTable(SequenceLimits limits, Clock& clock) : limits_(limits), clock_(clock) {}

  // Queues the request. `reply` may be called before this returns.
  void Submit(ModelHandle model, Request request, Reply reply);

  // Cancels the carrier's requests, now and from now on, and ends their sequences.
  void Lose(Carrier& carrier);

  // The one of `models` on which the client's open sequence began, or null.
  absl::StatusOr<ModelHandle> BegunOn(std::span<const ModelHandle> models, const std::string& owner,
                                      const ClientId& client, const SequenceId& id) const;

  bool HasSequenceOf(const ClientId& client) const;

  // From now on, new sequences are refused.
  void Drain() { draining_ = true; }

  const SequenceLimits& limits() const { return limits_; }
  bool draining() const { return draining_; }
  int open_sequences() const;
  // The sequences that a shutdown should wait for: all but abandoned ones and idle sessions.
  int active_sequences() const;

 private:
  struct Pending;
  struct Entry;
  using EntryPtr = std::shared_ptr<Entry>;
  // Models' states to destroy once the lock is released.
  using Dropped = absl::InlinedVector<std::shared_ptr<Sequence>, 2>;

  // Runs the entry's requests until one is left running or none is left.
  void RunQueue(const EntryPtr& entry);
  void OnResponse(const EntryPtr& entry, Response response);
  void Release(const EntryPtr& entry, Response response, std::unique_ptr<Pending>& released);
  void OnReleasedResponse(const EntryPtr& entry, Pending& pending, Response response);
  void SendFinal(Pending pending, Response response) const;
  void OnIdleTimer(const EntryPtr& entry);

  // These need mutex_.
  // The entry that a request without START means, or null. A visit is a cancel, status or clone.
  absl::StatusOr<EntryPtr> Find(const SequenceKey& key, bool visit) const;
  // The entry for a request, which is made or taken over if need be.
  absl::StatusOr<EntryPtr> Claim(SequenceKey key, Request& request);
  static std::vector<std::stop_source> InterruptionsOf(const Entry& entry);
  absl::Status RefuseIfQueueIsFull(Entry& entry, const Pending& pending);
  absl::Status Admit(Entry& entry, Request& request, Dropped& dropped);
  absl::Status FindSource(const Entry& entry, Request& request) const;
  absl::Status MakeRoom(const ModelSpec& model, Dropped& dropped);
  bool EvictAbandoned(const ModelSpec* only_of, Dropped& dropped);
  void ApplyOutcome(Entry& entry, const absl::Status& status, Dropped& dropped);
  void BecomeIdle(const EntryPtr& entry);
  void Free(Entry& entry, std::string reason, Dropped& dropped);

  const SequenceLimits limits_;
  Clock& clock_;
  std::atomic<bool> draining_ = false;

  mutable std::mutex mutex_;  // guards what follows, and the entries
  // Each entry holds a slot, or has requests to answer.
  absl::flat_hash_map<SequenceKey, EntryPtr> entries_;
  absl::flat_hash_map<std::string, int> open_by_model_;
  int open_ = 0;
  uint64_t serial_ = 0;
  EndReasons reasons_;
};

}  // namespace parley::serving
