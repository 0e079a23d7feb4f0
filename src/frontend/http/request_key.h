#pragma once

#include <string>

#include "frontend/http/message.h"

namespace parley::frontend {

// The API key that the request carries; empty if there is none.
std::string KeyOf(const HttpRequest& request);

}  // namespace parley::frontend
