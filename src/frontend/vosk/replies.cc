#include "frontend/vosk/replies.h"

#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "json/text.h"

namespace parley::frontend::vosk {
namespace {

// FreeSWITCH takes a reply for a partial one if it has that word in quotes, and drops one that has
// two quotes in a row.
std::string String(std::string_view text) {
  if (text == "partial") return "\"\\u0070artial\"";
  std::string json = JsonString(text);
  if (text.ends_with('"')) json.replace(json.size() - 3, 2, "\\u0022");
  return json;
}

std::string Number(double value) {
  return absl::StrFormat("%.6f", std::isfinite(value) ? value : 0);
}

std::string Member(std::string_view key, std::string_view value) {
  return absl::StrCat("\"", key, "\" : ", value);
}

// `depth` counts the objects and lists around it.
std::string Object(const std::vector<std::string>& members, size_t depth) {
  const std::string line = "\n" + std::string(2 * depth, ' ');
  return absl::StrCat("{", line, "  ", absl::StrJoin(members, "," + line + "  "), line, "}");
}

std::string List(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

void AddText(const Alternative& hypothesis, Shape shape, size_t depth,
             std::vector<std::string>& members) {
  std::vector<std::string> words;
  for (const Word& word : shape.words ? std::span(hypothesis.words) : std::span<const Word>()) {
    std::vector<std::string> fields = {Member("end", Number(word.end)),
                                       Member("start", Number(word.start)),
                                       Member("word", String(word.text))};
    if (!shape.alternatives) fields.insert(fields.begin(), Member("conf", Number(word.confidence)));
    words.push_back(Object(fields, depth + 2));
  }
  if (!words.empty()) members.push_back(Member("result", List(words)));
  members.push_back(Member("text", String(hypothesis.text)));
}

void Extend(Alternative& hypothesis, const Alternative& more) {
  const bool attached = !more.words.empty() && more.words.front().attached;
  absl::StrAppend(&hypothesis.text,
                  hypothesis.text.empty() || more.text.empty() || attached ? "" : " ", more.text);
  hypothesis.words.insert(hypothesis.words.end(), more.words.begin(), more.words.end());
  hypothesis.score += more.score;
}

std::vector<Alternative> HypothesesOf(const Transcript& utterance, Shape shape) {
  if (shape.alternatives && !utterance.alternatives.empty()) return utterance.alternatives;
  return {{.text = utterance.text, .words = utterance.words, .score = 1}};
}

}  // namespace

std::string PartialReply(std::string_view text) {
  return absl::StrCat("{\n  \"partial\" : ", String(text), "\n}");
}

std::string FinalReply(std::span<const Transcript> utterances, Shape shape) {
  while (utterances.size() > 1 && utterances.back().text.empty()) {
    utterances = utterances.first(utterances.size() - 1);
  }
  Alternative before;
  for (; utterances.size() > 1; utterances = utterances.subspan(1)) {
    Extend(before, HypothesesOf(utterances.front(), shape).front());
  }
  std::vector<std::string> hypotheses;
  for (const Alternative& last :
       HypothesesOf(utterances.empty() ? Transcript() : utterances[0], shape)) {
    Alternative hypothesis = before;
    Extend(hypothesis, last);
    std::vector<std::string> members;
    if (shape.alternatives) members.push_back(Member("confidence", Number(hypothesis.score)));
    const size_t depth = shape.alternatives ? 2 : 0;
    AddText(hypothesis, shape, depth, members);
    hypotheses.push_back(Object(members, depth));
  }
  return shape.alternatives ? Object({Member("alternatives", List(hypotheses))}, 0)
                            : hypotheses.front();
}

}  // namespace parley::frontend::vosk
