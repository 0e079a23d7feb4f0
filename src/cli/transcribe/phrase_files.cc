#include "cli/transcribe/phrase_files.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "cli/common/list_file.h"
#include "json/text.h"
#include "parley/recognizer.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBytes = 4 << 20;

// Undoes what word processors do to typed text.
std::string Normalize(std::string_view text) {
  std::string normalized = absl::StrReplaceAll(text, {{"\u00a0", " "},
                                                      {"\u202f", " "},
                                                      {"\u3000", " "},
                                                      {"\u200b", ""},
                                                      {"\u2019", "'"},
                                                      {"\u201c", "\""},
                                                      {"\u201d", "\""},
                                                      {"\u2212", "-"}});
  absl::RemoveExtraAsciiWhitespace(&normalized);
  return normalized;
}

// Another encoding gets only a warning, since a Kaldi model's words.txt may be in it too.
absl::StatusOr<std::vector<TextLine>> ReadLines(const fs::path& path) {
  PARLEY_ASSIGN_OR_RETURN(std::vector<TextLine> lines, ReadListFile(path, kMaxBytes));
  if (const absl::Status status = CheckUtf8(path, lines); !status.ok())
    LogWarning(status.message());
  return lines;
}

// The text, if it is meant as JSON. A first line of "[unk]" is not.
std::optional<std::string> AsJson(const std::vector<TextLine>& lines) {
  if (lines.empty()) return std::nullopt;
  const std::string& first = lines.front().text;
  if (first[0] != '{' && (first[0] != '[' || absl::ascii_isalpha(first[1]))) return std::nullopt;
  std::string json;
  for (const TextLine& line : lines) absl::StrAppend(&json, line.text, "\n");
  return json;
}

// Takes a decimal comma too.
std::optional<float> ParseWeight(std::string_view text) {
  float weight = 0;
  const bool numeric = text.find_first_not_of("0123456789+-.,eE") == std::string_view::npos;
  if (numeric && absl::SimpleAtof(absl::StrReplaceAll(text, {{",", "."}}), &weight)) return weight;
  return std::nullopt;
}

// The longest ending that is a number is the weight: "a b 2", "a b,2.5", "a b;2,5", "a b: 2".
std::pair<std::string, std::optional<float>> SplitWeight(std::string_view line) {
  const std::string text = UnquoteLine(line);
  constexpr size_t kLongestWeight = 64;
  for (size_t at = text.size() - std::min(text.size(), kLongestWeight); at < text.size(); ++at) {
    if (!absl::StrContains(" \t,;:=|", text[at])) continue;
    if (const std::optional<float> weight = ParseWeight(CleanCell(text.substr(at + 1)))) {
      return {CleanCell(text.substr(0, at)), *weight};
    }
  }
  return {CleanCell(text), std::nullopt};
}

absl::StatusOr<std::map<std::string, float>> BoostsOfJson(const fs::path& path,
                                                          std::string_view json) {
  std::map<std::string, float> boosts;
  if (const auto weights = ParseJsonWeights(json)) {
    for (const auto& [phrase, weight] : *weights) boosts[Normalize(phrase)] = weight;
  } else if (const auto list = ParseJsonStrings(json)) {
    for (const std::string& phrase : *list) boosts[Normalize(phrase)] = kDefaultBoost;
  } else {
    return FileError(path, R"(is not a JSON object such as {"new york": 3, "paris": 2}: )"
                           "each weight is a number without quotes, and no comma follows the last");
  }
  return boosts;
}

absl::StatusOr<std::map<std::string, float>> BoostsOfLines(const fs::path& path,
                                                           const std::vector<TextLine>& lines) {
  std::map<std::string, float> boosts;
  for (const TextLine& line : lines) {
    const auto [phrase, given] = SplitWeight(Normalize(line.text));
    const float weight = given.value_or(kDefaultBoost);
    // "NaN" or "high" in a second column would otherwise become a word of the phrase.
    const std::string cells = given ? phrase : CleanCell(line.text);
    if (cells.find_first_of("\t;") != std::string::npos) {
      return LineError(path, line, "expected a phrase, and in a second column only a number");
    }
    if (phrase.empty() || ParseWeight(phrase)) {
      return LineError(path, line, "a weight needs a phrase before it");
    }
    if (constexpr float kMax = StreamOptions::kMaxBoost; std::abs(weight) > kMax) {
      return LineError(path, line,
                       absl::StrCat("the weight is ", weight, "; use ", -kMax, " to ", kMax,
                                    ", and write a phrase's numbers in words"));
    }
    if (boosts.emplace(phrase, weight).first->second != weight) {
      return LineError(path, line, "an earlier line gives this phrase another weight; remove one");
    }
  }
  return boosts;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadPhrases(const fs::path& path) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadLines(path));
  std::vector<std::string> phrases;
  if (const std::optional<std::string> json = AsJson(lines)) {
    const auto list = ParseJsonStrings(*json);
    if (!list) {
      return FileError(path, R"(is not a JSON list such as ["yes", "no"]: )"
                             "each phrase has straight quotes, and no comma follows the last");
    }
    for (const std::string& phrase : *list) phrases.push_back(Normalize(phrase));
  } else {
    for (const TextLine& line : lines) phrases.push_back(CleanCell(Normalize(line.text)));
  }
  std::erase(phrases, "");
  if (phrases.empty()) return FileError(path, "has no phrases; write one on each line");
  return phrases;
}

absl::StatusOr<std::map<std::string, float>> ReadBoosts(const fs::path& path) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadLines(path));
  const std::optional<std::string> json = AsJson(lines);
  PARLEY_ASSIGN_OR_RETURN(auto boosts,
                          json ? BoostsOfJson(path, *json) : BoostsOfLines(path, lines));
  if (boosts.empty()) return FileError(path, "has no phrases; write one on each line");
  return boosts;
}

}  // namespace parley::cli
