#pragma once

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "frontend/common/caller.h"

namespace parley::frontend {

// An open WebSocket. It stops reading while too much is unanswered or unsent, and closes by itself
// if the client is idle or does not read. When it closes, its work is cancelled.
class WebSocket : public Caller {
 public:
  // Sends a text message, which must be UTF-8.
  virtual void Send(std::string text) = 0;

  // Closes after the pending messages. OK is code 1000; an error gives its own code and message.
  virtual void Close(const absl::Status& status) = 0;

  // No message is delivered until each Hold(true) has had its Hold(false).
  virtual void Hold(bool held) = 0;

  // Gives `then` the StatusOr that `parse` makes of a message. One of more than `max_quick_bytes`
  // is parsed on a worker, while later messages wait.
  template <typename Parse, typename Then>
  void ParseMessage(std::string text, size_t max_quick_bytes, Parse parse, Then then) {
    if (text.size() <= max_quick_bytes) return then(parse(text));
    Hold(true);
    RunAside([text = std::move(text), parse] { return parse(text); },
             [this, then](auto parsed) {
               Hold(false);
               then(std::move(parsed));
             });
  }

 protected:
  using Caller::Caller;
};

// A protocol's state for one socket, which owns it. So a callback of the socket's Submit, Post or
// RunAside may refer to both without holding them.
class SocketHandler {
 public:
  virtual ~SocketHandler() = default;

  // Called once, before any message.
  virtual void OnOpen(WebSocket& socket) = 0;
  virtual void OnText(std::string text) = 0;
  virtual void OnBinary(std::string bytes) = 0;
};

}  // namespace parley::frontend
