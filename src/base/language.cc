#include "base/language.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/errors.h"

namespace parley {

std::string LanguageCode(std::string_view tag) {
  using Alias = std::pair<std::string_view, std::string_view>;
  static constexpr auto kAliases = std::to_array<Alias>(
      {{"auto", ""}, {"fil", "tl"}, {"in", "id"}, {"iw", "he"}, {"jv", "jw"}, {"nb", "no"}});
  std::string code = absl::AsciiStrToLower(tag.substr(0, tag.find_first_of("-_")));
  const auto alias = std::ranges::find(kAliases, code, &Alias::first);
  return alias == kAliases.end() ? code : std::string(alias->second);
}

std::string FoldedTag(std::string_view tag) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(tag), {{"_", "-"}});
}

bool HasLanguage(std::span<const std::string> known, std::string_view tag) {
  return std::ranges::count(known, LanguageCode(tag)) > 0;
}

absl::StatusOr<std::string> KnownLanguage(std::string_view tag,
                                          std::span<const std::string> known) {
  std::string code = LanguageCode(tag);
  if (code.empty() || HasLanguage(known, code)) return code;
  return Blame("language",
               Invalid("'language' is none that this model knows; leave it out, or use one of ",
                       absl::StrJoin(known, ", ")));
}

}  // namespace parley
