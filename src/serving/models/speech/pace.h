#pragma once

#include <limits>

namespace parley::serving {

// How fast a stream's audio arrives, which tells a call from a recording that is sent at full
// speed. Times are in seconds.
class Pace {
 public:
  // How far ahead of real time a call may be, as when the network has held it up.
  static constexpr double kMaxCredit = 5;
  // A caller that has reconnected sends its open utterance again, which is shorter than this.
  static constexpr double kMaxReplay = 30;
  // The longest gap that a rush survives.
  static constexpr double kMaxGap = 1;

  // Counts a chunk. False if it goes beyond real time and the credit.
  bool Add(double seconds, double arrived, bool last);

  // A rush is audio that keeps coming at twice real time or more. Without more, it ends then.
  double rush_end() const { return rush_end_; }
  bool ended() const { return ended_; }
  // The rush is longer than a call can explain.
  bool is_recording() const { return rush_lead_ > (ended_ ? kMaxCredit : kMaxReplay); }

 private:
  double arrived_ = std::numeric_limits<double>::lowest();
  double credit_ = kMaxCredit;
  double rush_end_ = arrived_;
  double rush_lead_ = 0;  // over real time
  bool ended_ = false;
};

}  // namespace parley::serving
