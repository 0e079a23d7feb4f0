#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "frontend/http/message.h"
#include "frontend/http/web_socket.h"

namespace parley::frontend {

// Whether the request is a WebSocket's handshake.
absl::Status CheckUpgrade(const HttpRequest& request);

// Answers a handshake that has passed that check, and gives the connection to the handler. `early`
// is what the client has sent after it.
void OpenWebSocket(const Caller& upgraded, const HttpRequest& request, std::string_view subprotocol,
                   std::string early, std::shared_ptr<SocketHandler> handler);

}  // namespace parley::frontend
