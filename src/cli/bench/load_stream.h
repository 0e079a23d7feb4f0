// What the load generator needs of a server. Tests put a fake in its place.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "parley/client/buffer.h"

namespace parley::cli {

struct SpeechServer;

struct LoadRequest {
  // Never 0. It is echoed in the request's responses.
  uint64_t id = 0;
  uint64_t sequence_id = 0;
  bool start = false;
  bool end = false;
  bool wants_text = true;
  int sample_rate = 0;
  client::Buffer samples;
};

struct LoadResponse {
  uint64_t id = 0;
  absl::Status status;
  // No more responses to this request will come.
  bool final = true;
  std::optional<std::string> text;
};

// One gRPC call. Destroying it cancels it. Neither that nor Send waits or runs a handler.
class LoadStream {
 public:
  // The handlers run on other threads, one at a time.
  struct Handlers {
    std::function<void(LoadResponse)> on_response;
    // Runs once, last. A stream lasts until it is cancelled or lost, so the status is never OK.
    std::function<void(absl::Status)> on_end;
  };

  virtual ~LoadStream() = default;

  // The caller bounds the queue. A failure ends the stream, and on_end reports it.
  virtual void Send(const LoadRequest& request) = 0;
};

// `server` must outlive the stream.
absl::StatusOr<std::unique_ptr<LoadStream>> StartLoadStream(const SpeechServer& server,
                                                            LoadStream::Handlers handlers);

}  // namespace parley::cli
