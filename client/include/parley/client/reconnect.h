// How a SpeechStream or a Session goes on when its server is lost, or refuses it with UNAVAILABLE.
//
//   SpeechOptions options;
//   options.sample_rate = 16000;
//   options.reconnect.emplace();
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "parley/client/status.h"

namespace parley::client {

// Each attempt is a new stream to the client's address, where a proxy may choose another replica.
struct ReconnectOptions {
  // After this many attempts in a row that answer no request, it ends with UNAVAILABLE.
  int max_attempts = 10;
  // The wait before an attempt doubles from the first to the most. Up to half of it is left out at
  // random, so that the clients of a lost replica do not all come back at once.
  std::chrono::milliseconds first_delay{100};
  std::chrono::milliseconds max_delay{5000};
  // Of the answered audio or turns that are kept to be sent again. Past it, a loss is final.
  size_t max_kept_bytes = size_t{64} << 20;
  // A callback like the others, before each attempt.
  std::function<void(const Status& cause)> on_attempt;
};

}  // namespace parley::client
