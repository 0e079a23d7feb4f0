#pragma once

#include <memory>

#include "frontend/http/web_socket.h"

namespace parley::frontend {

// Carries one sequence of a speech or voice model. See docs/reference/websocket.md.
std::shared_ptr<SocketHandler> NewStreamSocket();

}  // namespace parley::frontend
