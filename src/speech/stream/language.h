// Which language a stream asks for.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::speech {

// The code in a tag such as "en-US". It is empty for "auto".
std::string LanguageCode(std::string_view tag);

// The same, and an error unless it is empty or among `known`.
absl::StatusOr<std::string> KnownLanguage(std::string_view tag, std::span<const std::string> known);

}  // namespace parley::speech
