// Text that is fit for a message's strings.
#pragma once

#include <string>
#include <string_view>

namespace parley::frontend {

// A client cannot parse a message whose strings are not UTF-8, so other text is escaped.
std::string AsUtf8(std::string_view text);

// An error's message: never empty, in UTF-8, and short enough for gRPC's trailers.
std::string ErrorText(std::string_view message);

}  // namespace parley::frontend
