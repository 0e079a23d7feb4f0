// Whether the workers have room for another live stream.
//
// An admitted stream has a seat, which counts at its model's full cost until the stream ends:
// before its caller speaks, in pauses, and while it waits for the server. All callers can therefore
// talk at once.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "serving/carrier.h"
#include "serving/models/speech/stream_cost.h"

namespace parley::serving {

// Thread-safe. All speech models of a server share one.
class Headroom {
 public:
  struct Options {
    double max_load = 0.8;  // a share of the workers' time; 0 is no limit
    int workers = 1;
    double message_seconds = 40e-6;  // what a chunk and its answer take of a network thread
  };
  using SeatId = uint64_t;  // never 0

  Headroom(Options options, Clock& clock) : options_(options), clock_(clock) {}

  const Options& options() const { return options_; }
  Clock& clock() const { return clock_; }
  double Now() const;  // in seconds

  // UNAVAILABLE if there is no seat. The carrier may be null. `chunk` is the first one's seconds.
  absl::StatusOr<SeatId> Admit(const std::shared_ptr<StreamCost>& cost,
                               const std::shared_ptr<Carrier>& carrier, double chunk = 0);
  // For each chunk; the stream rushes until `rush_end`. False if the seat is gone, as it is soon
  // after its carrier has closed.
  bool Renew(SeatId id, const std::shared_ptr<Carrier>& carrier, double rush_end);
  // With `keep`, the seat waits a moment for its carrier's next stream.
  void Leave(SeatId id, bool keep);

  // Whether most of the load looks like recordings at full speed, which will give up their seats.
  bool IsRushed() const;

 private:
  struct Seat {
    std::shared_ptr<StreamCost> cost;
    std::shared_ptr<Carrier> carrier;
    double messages = 0;  // their share of the time
    double used = 0;      // when
    double rush_end = 0;
    bool left = false;
  };

  const Options options_;
  Clock& clock_;

  mutable std::mutex mutex_;  // guards what follows
  std::map<SeatId, Seat> seats_;
  SeatId last_id_ = 0;
};

}  // namespace parley::serving
