#include "serving/triton/results.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/spacing.h"
#include "json/text.h"
#include "serving/chat/answers.h"

namespace parley::serving {
namespace {

using Transcripts = std::span<const Transcript>;

// In the order of voice::Event::Kind.
constexpr std::array kEventNames = {"partial", "heard", "answer", "interrupted",
                                    "done",    "asked", "item"};

// RESULT goes out with every chunk, so it is written straight into a string, not through a tree.
void AppendDecimal(std::string_view key, double value, std::string& json) {
  const int64_t thousandths = Ticks(value, 1000);
  absl::StrAppend(&json, ",\"", key, "\":", thousandths / 1000, ".",
                  absl::Dec(thousandths % 1000, absl::kZeroPad3));
}

// Adds a comma unless the list has just begun.
std::string& NextItem(std::string& json) { return json.back() == '[' ? json : json += ','; }

void AppendWords(const std::vector<Word>& words, std::string& json) {
  for (const Word& word : words) {
    AppendJsonString(word.text, NextItem(json) += R"({"word":)");
    AppendDecimal("start", word.start, json);
    AppendDecimal("end", word.end, json);
    AppendDecimal("confidence", word.confidence, json);
    absl::StrAppend(&json, R"(,"settled":)", word.settled ? "true" : "false",
                    word.attached ? R"(,"attached":true})" : "}");
  }
}

void AppendAlternatives(const std::vector<Alternative>& alternatives, std::string& json) {
  for (const Alternative& each : alternatives) {
    AppendJsonString(each.text, NextItem(json) += R"({"text":)");
    absl::StrAppend(&json, R"(,"score":)",
                    std::isfinite(each.score) ? absl::StrFormat("%.3f", each.score) : "null");
    AppendWords(each.words, json += R"(,"words":[)");
    json += "]}";
  }
}

void AppendMissed(Transcripts transcripts, std::string& json) {
  std::string ranges;
  for (const Transcript& transcript : transcripts) {
    for (const TimeRange& range : transcript.missed) {
      absl::StrAppendFormat(&ranges, R"(%s{"start":%.3f,"end":%.3f})", ranges.empty() ? "" : ",",
                            range.start, range.end);
    }
  }
  if (!ranges.empty()) absl::StrAppend(&json, R"(,"missed":[)", ranges, "]");
}

// A member whose value lists the RESULT of each transcript.
void AppendResults(std::string_view key, Transcripts transcripts, std::string& json) {
  absl::StrAppend(&json, ",\"", key, "\":[");
  for (const Transcript& transcript : transcripts) NextItem(json) += ResultJson({&transcript, 1});
  json += ']';
}

}  // namespace

int64_t Ticks(double seconds, int per_second) {
  return static_cast<int64_t>(std::max(0.0, seconds) * per_second + 1e-3);
}

std::string JoinedText(Transcripts transcripts) {
  std::string text;
  for (const Transcript& transcript : transcripts) {
    if (transcript.text.empty()) continue;
    absl::StrAppend(&text, text.empty() ? "" : SpaceBefore(transcript), transcript.text);
  }
  return text;
}

std::string ResultJson(Transcripts transcripts) {
  const bool endpoint = std::ranges::any_of(transcripts, &Transcript::endpoint);
  std::string json =
      absl::StrCat(R"({"final":)", transcripts.back().final ? "true" : "false", R"(,"endpoint":)",
                   endpoint ? "true" : "false", R"(,"segment":)", transcripts.front().segment);
  AppendDecimal("start", transcripts.front().start, json);
  AppendDecimal("end", transcripts.back().end, json);
  AppendJsonString(JoinedText(transcripts), json += R"(,"text":)");
  const auto spoken =
      std::ranges::find_if_not(transcripts, &std::string::empty, &Transcript::language);
  if (spoken != transcripts.end()) AppendJsonString(spoken->language, json += R"(,"language":)");
  json += R"(,"words":[)";
  for (const Transcript& transcript : transcripts) AppendWords(transcript.words, json);
  json += R"(],"alternatives":[)";
  if (transcripts.size() == 1) AppendAlternatives(transcripts[0].alternatives, json);
  json += R"(],"warnings":[)";
  for (const Transcript& transcript : transcripts) {
    for (const std::string& warning : transcript.warnings)
      AppendJsonString(warning, NextItem(json));
  }
  json += ']';
  AppendMissed(transcripts, json);
  if (transcripts.size() > 1) AppendResults("segments", transcripts, json);
  json += '}';
  return json;
}

std::string ResultJson(const voice::Event& event) {
  std::string json = absl::StrCat(R"({"turn":)", event.turn, R"(,"event":")",
                                  kEventNames[static_cast<size_t>(event.kind)], R"(","text":)");
  AppendJsonString(event.text, json);
  if (!event.utterances.empty()) AppendResults("utterances", event.utterances, json);
  if (event.sample_rate > 0) absl::StrAppend(&json, R"(,"sample_rate":)", event.sample_rate);
  if (event.kind == voice::Event::Kind::kDone) {
    const voice::AnswerEnd& end = event.end;
    absl::StrAppend(&json, R"(,"finish_reason":")", FinishName(end.reason), R"(","prompt_tokens":)",
                    end.usage.prompt_tokens, R"(,"cached_tokens":)", end.usage.cached_tokens,
                    R"(,"output_tokens":)", end.usage.output_tokens, R"(,"dropped_turns":)",
                    end.dropped_turns);
  }
  json += '}';
  return json;
}

}  // namespace parley::serving
