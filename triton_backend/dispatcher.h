// Takes one model's requests from all its instances, and passes them to a SequenceTable.
//
// The requests of one id form a lane and go on one at a time. Those that wait stay unread in
// Triton's memory, so a client may send faster than the engine decodes.
//
// Triton frees an id as soon as its END is queued, so the next START with that id can overtake the
// old sequence's last chunks. With the direct strategy, the slot tells the two apart. With the
// oldest strategy nothing does, but nothing follows a START until it is released. So a START on an
// open lane is held until the END has passed, or until the lane has been quiet for so long that no
// END is on its way.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "base/clock.h"
#include "base/executor.h"
#include "serving/model.h"
#include "serving/sequence_table.h"
#include "serving/triton/infer.h"
#include "triton_backend/abi.h"
#include "triton_backend/config.h"
#include "triton_backend/exchange.h"

namespace parley::triton {

// Thread-safe. It must be owned by a shared_ptr, which running requests share.
class Dispatcher : public std::enable_shared_from_this<Dispatcher> {
 public:
  // Triton tells nobody of a cancellation, so running requests are asked this often.
  static constexpr auto kTick = std::chrono::milliseconds(100);
  // How long a lane must be quiet, beyond the batcher's own delay, for a START to be a restart.
  static constexpr auto kRestartDelay = std::chrono::milliseconds(500);
  // With this many requests waiting in lanes, Execute blocks, and the rest stay in Triton's queue.
  static constexpr size_t kMaxWaiting = 4096;

  Dispatcher(serving::ModelHandle model, Scheduling scheduling, int max_streams, Clock& clock,
             Executor& executor);

  void AddInstance();
  void RemoveInstance();

  // If this throws, it has taken no request. Otherwise it has taken them all.
  void Execute(Instance* instance, InflightRequests& inflight, std::span<Request* const> requests);

 private:
  struct HostRequest;
  using RequestPtr = std::shared_ptr<HostRequest>;
  using RequestList =
      std::list<RequestPtr>;  // a request moves from list to list, which cannot fail
  using LaneKey = std::pair<std::string, serving::SequenceId>;

  struct Lane {
    RequestList waiting;
    RequestList held_starts;
    bool running = false;
    bool open = false;  // Triton may have more of the sequence
    Clock::Time quiet_since;
  };

  // Dismisses or refuses the first of `arrived`, or moves it to its lane or to `due`.
  absl::Status Admit(RequestList& arrived, const void* instance, size_t slot, RequestList& due);
  void Run(const RequestList& due) noexcept;
  void RunLater(RequestList due);
  void OnResponse(const RequestPtr& hosted, const serving::InferResponse& response) noexcept;
  void OnTick();

  // These need mutex_.
  void Advance(Lane& lane, RequestList& due);
  bool IsSpent(const Lane& lane) const;
  void KeepTicking();

  const serving::ModelHandle model_;
  const Scheduling scheduling_;
  const std::shared_ptr<serving::SequenceTable> table_;
  Clock& clock_;
  Executor& executor_;

  std::mutex mutex_;  // guards what follows
  std::condition_variable has_room_;
  absl::node_hash_map<LaneKey, Lane> lanes_;
  absl::flat_hash_set<RequestPtr> running_;
  size_t waiting_ = 0;
  int instances_ = 0;
  bool ticking_ = false;
};

}  // namespace parley::triton
