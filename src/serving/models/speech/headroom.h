// Whether the workers have room for another live stream.
//
// The load is the number of streams that keep to real time, times what a second of live audio has
// lately cost. A stream shows its pace only after a few chunks. Until then it counts as much as the
// latest streams have turned out to, so that a burst of calls is limited but a batch job is not.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "base/clock.h"

namespace parley::serving {

// Thread-safe. All speech models of a server share one, which must be owned by a shared_ptr.
class Headroom : public std::enable_shared_from_this<Headroom> {
 public:
  struct Options {
    double max_load = 0.85;  // a share of the workers' time; 0 is no limit
    int workers = 1;
    // The time that the workers have spent on live audio so far.
    std::function<Clock::Duration()> live_work;
  };

  class Stream;

  Headroom(Options options, const Clock& clock) : options_(std::move(options)), clock_(clock) {}

  // UNAVAILABLE if there is no room.
  absl::StatusOr<std::unique_ptr<Stream>> Admit();

 private:
  struct Pace {
    std::optional<bool> real_time;
    double active_until = 0;
  };

  // In seconds.
  double Now() const;
  // These need mutex_.
  void Judge(Pace& pace, bool real_time);
  void AddAudio(double seconds);

  const Options options_;
  const Clock& clock_;

  std::mutex mutex_;  // guards what follows
  std::list<Pace> paces_;
  double real_time_share_ = 1;
  // Sums in which the past fades, in seconds.
  double work_ = 0;
  double audio_ = 0;
  double decoded_ = 0;  // this one does not
  std::optional<Clock::Duration> work_seen_;
};

// An admitted stream. For one thread at a time.
class Headroom::Stream {
 public:
  Stream(std::shared_ptr<Headroom> headroom, std::list<Pace>::iterator pace, double now)
      : headroom_(std::move(headroom)), pace_(pace), arrived_(now), window_start_(now) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Audio is about to be decoded, which arrived `waited` seconds ago. False if the stream is so far
  // ahead of real time that this should yield to live work.
  bool Take(double seconds, double waited);
  // That audio has been decoded.
  void Done();

 private:
  // How far ahead a stream may be, as when the network has held it up.
  static constexpr double kMaxCredit = 5;

  const std::shared_ptr<Headroom> headroom_;
  const std::list<Pace>::iterator pace_;
  double arrived_;
  double credit_ = kMaxCredit;
  double window_start_;
  double window_audio_ = 0;
  double heard_ = 0;
  double running_ = 0;  // of the audio in hand, what counts as live work
};

}  // namespace parley::serving
