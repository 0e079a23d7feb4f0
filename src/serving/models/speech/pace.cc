#include "serving/models/speech/pace.h"

#include <algorithm>

namespace parley::serving {

bool Pace::Add(double seconds, double arrived, bool last) {
  constexpr double kDrift = 1.1;  // of a client's clock
  const double gap = std::max(arrived - arrived_, 0.);
  arrived_ = std::max(arrived_, arrived);
  ended_ = last;
  rush_lead_ = (arrived_ <= rush_end_ ? rush_lead_ - gap : 0) + seconds;
  rush_end_ = std::min(std::max(rush_end_, arrived_) + seconds / 2, arrived_ + kMaxGap);

  credit_ = std::min(credit_ + kDrift * std::min(gap, kMaxCredit), kMaxCredit);
  if (seconds > credit_) return false;
  credit_ -= seconds;
  return true;
}

}  // namespace parley::serving
