#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace parley {

// At most `max_bytes` of the text, cut between UTF-8 characters, with "..." added if it was cut.
std::string Shorten(std::string_view text, size_t max_bytes);

// A client's text, made fit for an error message or a log: short, on one line and in quotes.
std::string Quote(std::string_view text);

}  // namespace parley
