#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "parley/transcript.h"
#include "serving/models/speech/headroom.h"
#include "serving/models/speech/pace.h"

namespace parley::serving {

// Admits a stream of raw audio, and gives each chunk its priority. A call needs a seat. A recording
// that is sent at full speed needs none, and runs as a file. For one thread at a time.
class LiveStream {
 public:
  struct Chunk {
    double seconds = 0;
    double waited = 0;  // since it arrived
    bool last = false;
  };
  // Shows the chunks that wait behind the one in hand, until the visitor returns false.
  using Backlog = absl::FunctionRef<void(absl::FunctionRef<bool(const Chunk&)>)>;

  struct Setup {
    std::shared_ptr<Headroom> headroom;
    std::shared_ptr<StreamCost> cost;  // null admits every stream
    bool tied_to_carrier = false;      // as in Request
    // The model works on an utterance only once it has closed.
    bool works_at_endpoints = false;
  };

  explicit LiveStream(Setup setup) : setup_(std::move(setup)) {}
  LiveStream(const LiveStream&) = delete;
  LiveStream& operator=(const LiveStream&) = delete;
  ~LiveStream() { setup_.headroom->Leave(seat_, setup_.tied_to_carrier); }

  // For the first chunk. UNAVAILABLE for a call without a seat. False if it may yet turn out to be
  // a recording, so ask again soon.
  absl::StatusOr<bool> Admit(const Chunk& first, Backlog backlog,
                             const std::shared_ptr<Carrier>& carrier);
  // For each chunk, the first too. False if it should yield to live work.
  bool Take(const Chunk& chunk, Backlog backlog, const std::shared_ptr<Carrier>& carrier);
  // The chunk that was last taken has these results.
  void Done(std::span<const Transcript> results);

  // For the work on that chunk. May be null.
  std::shared_ptr<WorkMeter> meter() const { return setup_.cost ? setup_.cost->meter() : nullptr; }

 private:
  bool Add(Pace& pace, const Chunk& chunk) const;
  Pace WithBacklog(Pace pace, Backlog backlog) const;
  // The seconds of this speech that are not yet counted.
  double SpokenAnew(double start, double end);

  const Setup setup_;
  Headroom::SeatId seat_ = 0;
  Pace pace_;
  bool begun_ = false;
  bool waiting_ = false;                // for admission
  bool recording_ = false;              // so the present rush has shown
  std::optional<double> live_seconds_;  // of the chunk in hand, unless it yields
  double closed_ = 0;                   // the end of the last utterance
  double spoken_to_ = 0;
  size_t partial_length_ = 0;
};

}  // namespace parley::serving
