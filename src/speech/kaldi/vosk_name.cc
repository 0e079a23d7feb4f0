#include "speech/kaldi/vosk_name.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/language.h"

namespace parley::speech {
namespace {

namespace fs = std::filesystem;

// Only the languages that Vosk has models for, since vosk-model-my-own is not Burmese.
constexpr std::string_view kCodes =
    " ar bn br ca cs de el en eo es fa fr gu hi it ja ka kk ko ky nl pl pt ru sv te tg tl tr uk uz "
    "vi zh ";

// Where Vosk writes a country for its language.
using Spelling = std::pair<std::string_view, std::string_view>;
constexpr auto kOddCodes =
    std::to_array<Spelling>({{"cn", "zh"}, {"kz", "kk"}, {"ua", "uk"}, {"vn", "vi"}});

std::string_view Standard(std::string_view code) {
  const auto odd = std::ranges::find(kOddCodes, code, &Spelling::first);
  return odd == kOddCodes.end() ? code : odd->second;
}

// The name is vosk-model-[small-]LANGUAGE[-REGION], and then a version or anything else.
std::vector<std::string> LanguagesInName(const std::string& name) {
  const std::string folded = FoldedTag(name);
  std::string_view rest = folded;
  if (!absl::ConsumePrefix(&rest, "vosk-model-")) return {};
  const Spelling words = absl::StrSplit(absl::StripPrefix(rest, "small-"), '-');
  const std::string code(Standard(words.first));
  if (code.size() != 2 || !absl::StrContains(kCodes, absl::StrCat(" ", code, " "))) return {};
  const std::string_view region = words.second == "fb" ? "br" : words.second;  // FalaBrasil
  if (region.size() != 2 || !std::ranges::all_of(region, absl::ascii_isalpha)) return {code};
  return {code, absl::StrCat(code, "-", absl::AsciiStrToUpper(region))};
}

// Passes over Vosk's am/ and a repository's version.
std::string ModelName(fs::path folder) {
  if (folder.filename() == "am") folder = folder.parent_path();
  if (std::ranges::all_of(folder.filename().native(), absl::ascii_isdigit)) {
    folder = folder.parent_path();
  }
  return folder.filename();
}

}  // namespace

std::vector<std::string> LanguagesByVoskName(const fs::path& acoustic_model) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(acoustic_model, ignored).lexically_normal().parent_path();
  std::vector<std::string> languages = LanguagesInName(ModelName(folder));
  return languages.empty() ? LanguagesInName(ModelName(fs::canonical(folder, ignored))) : languages;
}

}  // namespace parley::speech
