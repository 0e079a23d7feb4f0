// A stream of requests and responses: for sequences, which need their order kept, and for
// decoupled models.
//
//   Stream stream = client.StartStream().value();
//   stream.Send(request);
//   stream.CloseSend();
//   while (std::optional<InferResult> result = stream.Read()) Use(*result);
//   Status end = stream.Finish();
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "parley/client/options.h"
#include "parley/client/request.h"
#include "parley/client/result.h"
#include "parley/client/status.h"

namespace parley::client {
namespace internal {
class StreamState;
}

// A stream's callbacks run on the library's threads, one at a time, and never inside a method that
// you call. They may block, and may use or destroy any stream or client. If one throws, the stream
// ends with INTERNAL.
struct StreamOptions {
  CallOptions call;

  // Gets each response, a request's error too. If unset, take them with Stream::Read.
  std::function<void(InferResult)> on_response;
  // Runs last, and once for each start. The status is OK only if the server ended the stream so.
  std::function<void(Status)> on_end;
  // Runs when a send has been refused for lack of room, and there is room again.
  std::function<void()> on_room;

  // The send queue is full at either limit. So is the queue of received responses; then the client
  // stops reading, which slows the server.
  size_t max_queued_bytes = size_t{64} << 20;
  size_t max_queued_messages = 4096;
  // How long Send waits for room.
  std::chrono::microseconds send_timeout = std::chrono::minutes(1);

  // Counts this stream in Client::statistics. A request without an id then travels under a made-up
  // one, which its results do not show.
  bool statistics = true;
};

// Thread-safe, except for moving, Detach and destruction.
class Stream {
 public:
  // Not started: sending is FAILED_PRECONDITION.
  Stream();
  explicit Stream(std::shared_ptr<internal::StreamState> state);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  // Cancels the stream and waits for its callbacks. Inside one of them it does not wait, and
  // on_end runs afterwards.
  ~Stream();

  // Queues a request, whose borrowed data is free on return. Waits while the queue is full, except
  // in the stream's own callbacks, and then gives RESOURCE_EXHAUSTED. After a failure of the
  // stream, gives that failure.
  Status Send(const InferRequest& request);
  // The same, but never waits.
  Status TrySend(const InferRequest& request);

  // Waits for the next response. Gives nothing once the stream has ended and all are read, or if
  // on_response is set. If `timeout` is not 0 and passes, the result is DEADLINE_EXCEEDED, and the
  // stream goes on.
  std::optional<InferResult> Read(std::chrono::microseconds timeout = {});

  // Says that no more requests follow the queued ones. The server answers them all, and ends.
  void CloseSend();
  // CloseSend, then waits for the end and for the callbacks, and tells how the stream ended. If
  // `timeout` is not 0 and passes, it ends the stream with DEADLINE_EXCEEDED. It gives
  // FAILED_PRECONDITION where waiting could never end: in a callback of a running stream, or when
  // the queue of responses is full and nobody has called Read within send_timeout.
  Status Finish(std::chrono::microseconds timeout = {});
  // Ends the stream with CANCELLED, and drops what is queued in both directions. Never waits.
  void Cancel();
  // Cancels the stream if it is running, and starts it anew with the same options. Never waits.
  Status Restart();
  // Lets go of the stream without cancelling it or waiting. Its callbacks go on until it ends.
  void Detach();

  // Started, and not yet ended.
  bool running() const;
  // How it ended; nothing while it runs.
  std::optional<Status> end_status() const;

 private:
  friend class Session;
  friend class SpeechStream;

  std::shared_ptr<internal::StreamState> state_;
};

}  // namespace parley::client
