#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "frontend/common/caller.h"

namespace parley::frontend {

// An open WebSocket. It stops reading while too much is unanswered or unsent, and closes by itself
// if the client is idle or does not read. When it closes, its work is cancelled.
class WebSocket : public Caller {
 public:
  // `text` is UTF-8.
  virtual void Send(std::string text) = 0;

  // After what has been sent. OK is code 1000; an error gives a code that fits, and its message.
  virtual void Close(const absl::Status& status) = 0;

  // While held, no message is delivered, as when the last one is being parsed in RunAside.
  virtual void Hold(bool held) = 0;

 protected:
  using Caller::Caller;
};

// A protocol's state for one socket, which owns it. So a callback of the socket's Submit, Post or
// RunAside may refer to both without holding them.
class SocketHandler {
 public:
  virtual ~SocketHandler() = default;

  // Comes first, and once.
  virtual void OnOpen(WebSocket& socket) = 0;
  virtual void OnText(std::string text) = 0;
  virtual void OnBinary(std::string bytes) = 0;
};

}  // namespace parley::frontend
