// Follows requests from their sending to their final responses, for Statistics.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "dispatcher.h"
#include "parley/client/client.h"

namespace parley::client::internal {

// Create the timer before encoding the request.
class RequestTimer {
 public:
  void Encoded() { sums_.send_time = Clock::now() - start_; }
  // Call it after decoding. `arrival` is the time before that.
  void Received(const InferResult& result, Clock::time_point arrival);
  // The request's share of the statistics, once its final response is received.
  Statistics Total() const;

 private:
  Clock::time_point start_ = Clock::now();
  Statistics sums_;
  bool answered_ = false;
  bool failed_ = false;
};

// The requests of a stream, by id, since a decoupled model answers in any order and any number of
// times. Requests with the same id are taken to end in order.
class StreamTimers {
 public:
  void Sent(std::string id, const RequestTimer& timer, bool end_is_certain);
  // Gives the request's statistics if this is its final response.
  std::optional<Statistics> Received(const std::string& id, const InferResult& result,
                                     Clock::time_point arrival);
  // Counts the open requests as failed, except those that may have ended unseen.
  Statistics End();

 private:
  struct Open {
    RequestTimer timer;
    uint64_t serial = 0;
    bool end_is_certain = true;
  };

  std::multimap<std::string, Open> open_;
  uint64_t sent_ = 0;
};

}  // namespace parley::client::internal
