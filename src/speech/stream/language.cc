#include "speech/stream/language.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"

namespace parley::speech {

std::string LanguageCode(std::string_view tag) {
  std::string code = absl::AsciiStrToLower(tag.substr(0, tag.find_first_of("-_")));
  return code == "auto" ? "" : code;
}

absl::StatusOr<std::string> KnownLanguage(std::string_view tag,
                                          std::span<const std::string> known) {
  std::string code = LanguageCode(tag);
  if (code.empty() || std::ranges::count(known, code) > 0) return code;
  return Blame("language",
               Invalid("'language' is none that this model knows; leave it out, or use one of ",
                       absl::StrJoin(known, ", ")));
}

}  // namespace parley::speech
