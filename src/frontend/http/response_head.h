#pragma once

#include <string>

#include "frontend/http/message.h"

namespace parley::frontend {

// The status line and the headers, with the empty line. No value can break out of its header.
std::string ResponseHead(const HttpResponse& response);

}  // namespace parley::frontend
