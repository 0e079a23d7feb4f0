#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "frontend/common/caller.h"
#include "frontend/http/message.h"
#include "frontend/http/web_socket.h"

namespace parley::frontend {

// One HTTP request and its response. A handler ends it with Respond, Fail, EndStream or Upgrade;
// later calls do nothing, and the work that still runs for it is cancelled. A callback may hold the
// exchange, since the callback is dropped when the exchange ends.
class HttpExchange : public Caller {
 public:
  const HttpRequest& request() const { return request_; }

  // Both ways to read answer a body that is malformed, too slow or too large by themselves, and
  // then do not call `done`. ReadBody is limited by ConnectionLimits::max_body_bytes.
  virtual void ReadBody(absl::AnyInvocable<void(std::string) &&> done) = 0;
  // The next piece, of up to 1 MiB; an empty one is the end. The pieces together are limited by
  // ConnectionLimits::max_upload_bytes.
  virtual void ReadPiece(absl::AnyInvocable<void(std::string) &&> done) = 0;

  virtual void Respond(HttpResponse response) = 0;

  // Answers in the path's error format, with HttpStatusOf unless `http_status` is given. In a
  // stream, the error is the last event.
  virtual void Fail(const absl::Status& status, int http_status = 0) = 0;

  // Begins a response of unknown length, with `head.body` as its first part. A model holds back
  // while the client has much to read.
  virtual void StartStream(HttpResponse head) = 0;
  virtual void Write(std::string part) = 0;
  virtual void EndStream() = 0;

  // A server-sent event of one line. The first begins the stream.
  void SendEvent(std::string_view data);

  // Makes the connection a WebSocket, or fails if the request asks for none. It takes `subprotocol`
  // if the client offers that. Call it before the handler returns.
  virtual void Upgrade(std::shared_ptr<SocketHandler> handler,
                       std::string_view subprotocol = {}) = 0;

 protected:
  HttpExchange(const Site& site, std::shared_ptr<Transport> transport, HttpRequest request)
      : Caller(site, std::move(transport)), request_(std::move(request)) {}

  HttpRequest& mutable_request() { return request_; }

 private:
  HttpRequest request_;
  bool has_events_ = false;
};

inline void HttpExchange::SendEvent(std::string_view data) {
  if (!std::exchange(has_events_, true)) StartStream({.content_type = kEventStream});
  Write(std::string("data: ").append(data).append("\n\n"));
}

}  // namespace parley::frontend
