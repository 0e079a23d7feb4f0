#include "cli/output_formats.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace parley::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string WholeText(const FileResult& result) {
  return absl::StrJoin(result.segments, " ",
                       [](std::string* out, const Transcript& segment) { *out += segment.text; });
}

double Thousandths(double value) { return std::round(value * 1000) / 1000; }

// File names and word lists need not be UTF-8, but JSON must.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string FormatText(const FileResult& result, bool with_name) {
  if (!with_name) return WholeText(result) + "\n";
  std::string name = result.file;
  std::ranges::replace_if(name, absl::ascii_iscntrl, '?');
  return absl::StrCat(name, "\t", WholeText(result), "\n");
}

std::string FormatJson(const FileResult& result) {
  if (!result.status.ok()) {
    return Dump({{"file", result.file}, {"error", std::string(result.status.message())}}) + "\n";
  }
  Json words = Json::array();
  Json segments = Json::array();
  for (const Transcript& segment : result.segments) {
    for (const Word& word : segment.words) {
      words.push_back({{"word", word.text},
                       {"start", Thousandths(word.start)},
                       {"end", Thousandths(word.end)},
                       {"confidence", Thousandths(word.confidence)}});
    }
    // The speech itself, without the silence that the utterance also covers.
    const bool timed = !segment.words.empty();
    segments.push_back({{"start", Thousandths(timed ? segment.words.front().start : segment.start)},
                        {"end", Thousandths(timed ? segment.words.back().end : segment.end)},
                        {"text", segment.text}});
    for (const Alternative& other : segment.alternatives) {
      segments.back()["alternatives"].push_back(
          {{"text", other.text}, {"score", Thousandths(other.score)}});
    }
  }
  Json line = {{"file", result.file},
               {"duration", Thousandths(result.duration)},
               {"text", WholeText(result)}};
  line["words"] = std::move(words);
  line["segments"] = std::move(segments);
  if (!result.warnings.empty()) line["warnings"] = result.warnings;
  return Dump(line) + "\n";
}

std::string FormatCtm(const FileResult& result, std::string_view key) {
  std::string lines;
  for (const Transcript& segment : result.segments) {
    for (const Word& word : segment.words) {
      absl::StrAppendFormat(&lines, "%s 1 %.2f %.2f %s %.2f\n", key, word.start,
                            word.end - word.start, word.text, word.confidence);
    }
  }
  return lines;
}

std::string FormatLattice(const FileResult& result, std::string_view key) {
  std::string entries;
  for (const Transcript& segment : result.segments) {
    if (!segment.lattice.empty()) absl::StrAppend(&entries, key, " ", segment.lattice);
  }
  return entries;
}

std::string RecordingKeys::Next(const std::string& file) {
  std::string stem = file == "-" ? "stdin" : std::filesystem::path(file).stem().string();
  // Kaldi refuses these bytes in a key, and ";;" would start a comment in a CTM file.
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c <= ' ' || c == 0x7f || c == 0xff || c == ';'; }, '_');
  std::string key = stem;
  while (!uses_.emplace(key, 1).second) key = absl::StrCat(stem, "-", ++uses_[stem]);
  return key;
}

}  // namespace parley::cli
