#include "serving/models/speech/headroom.h"

#include <chrono>

#include "absl/strings/str_format.h"

namespace parley::serving {
namespace {

constexpr double kKeptSeconds = 1;

}  // namespace

double Headroom::Now() const {
  return std::chrono::duration<double>(clock_.Now().time_since_epoch()).count();
}

absl::StatusOr<Headroom::SeatId> Headroom::Admit(const std::shared_ptr<StreamCost>& cost,
                                                 const std::shared_ptr<Carrier>& carrier,
                                                 double chunk) {
  cost->Count(0, 0);  // so that old work fades
  const double now = Now();
  const std::lock_guard lock(mutex_);
  double load = 0;
  bool returns = false;
  std::erase_if(seats_, [&](const auto& row) {
    const Seat& seat = row.second;
    const bool own = seat.left && seat.carrier == carrier;
    returns |= own && seat.cost == cost;
    const bool vacant = seat.left || (seat.carrier != nullptr && seat.carrier->closed());
    if (own || (vacant && (now - seat.used > kKeptSeconds || seat.carrier->lost()))) return true;
    load += seat.cost->share() + seat.messages;
    return false;
  });
  // A shorter first chunk is a header, which does not tell the size of those to come.
  const double messages =
      options_.message_seconds / (chunk < 0.01 ? 0.1 : chunk) / options_.workers;
  if (!returns && !seats_.empty() && load + cost->share() + messages > options_.max_load) {
    return absl::UnavailableError(absl::StrFormat(
        "the server is full: %d live streams can take %.0f%% of its time (--max-load); try again "
        "later, or send a recording in one request or with the parameter live=false",
        seats_.size(), 100 * load));
  }
  seats_[++last_id_] = {.cost = cost, .carrier = carrier, .messages = messages, .used = now};
  return last_id_;
}

bool Headroom::Renew(SeatId id, const std::shared_ptr<Carrier>& carrier, double rush_end) {
  const double now = Now();
  const std::lock_guard lock(mutex_);
  const auto found = seats_.find(id);
  if (found == seats_.end()) return false;
  found->second.carrier = carrier;
  found->second.used = now;
  found->second.rush_end = rush_end;
  return true;
}

void Headroom::Leave(SeatId id, bool keep) {
  const double now = Now();
  const std::lock_guard lock(mutex_);
  const auto found = seats_.find(id);
  if (found == seats_.end()) return;
  found->second.used = now;
  found->second.left = true;
  if (!keep || found->second.carrier == nullptr) seats_.erase(found);
}

bool Headroom::IsRushed() const {
  const double now = Now();
  const std::lock_guard lock(mutex_);
  double balance = 0;
  for (const auto& [id, seat] : seats_)
    balance += (seat.rush_end > now ? 1 : -1) * seat.cost->share();
  return balance > 0;
}

}  // namespace parley::serving
