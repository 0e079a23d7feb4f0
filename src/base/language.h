// Spoken languages, as tags such as "de", "de-DE" or "pt_BR".
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley {

// The code in a tag, as Whisper spells it. It is empty for "auto".
std::string LanguageCode(std::string_view tag);

// The tag in lower case, with dashes.
std::string FoldedTag(std::string_view tag);

// Whether the tag's code is among the `known` ones of a model.
bool HasLanguage(std::span<const std::string> known, std::string_view tag);

// The tag's code, and an error unless it is empty or among `known`.
absl::StatusOr<std::string> KnownLanguage(std::string_view tag, std::span<const std::string> known);

}  // namespace parley
