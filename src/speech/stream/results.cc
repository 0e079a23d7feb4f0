#include "speech/stream/results.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/spacing.h"

namespace parley::speech {

namespace {

std::string MissedWarning(std::span<const TimeRange> missed) {
  constexpr size_t kMaxListed = 20;
  std::string warning = "no words were recognized in what seems to be speech, at";
  for (const TimeRange& range : missed.first(std::min(missed.size(), kMaxListed))) {
    absl::StrAppendFormat(&warning, "%s %.1f-%.1f s", &range == missed.data() ? "" : ",",
                          range.start, range.end);
  }
  if (missed.size() > kMaxListed)
    absl::StrAppend(&warning, " and ", missed.size() - kMaxListed, " more places");
  return warning + "; listen to it, or name its language";
}

}  // namespace

void Append(std::span<const Word> words, Transcript& whole) {
  for (const Word& word : words) {
    absl::StrAppend(&whole.text, whole.text.empty() || word.attached ? "" : " ", word.text);
    whole.words.push_back(word);
  }
}

void Append(const Transcript& part, Transcript& whole) {
  absl::StrAppend(&whole.text, whole.text.empty() || part.text.empty() ? "" : SpaceBefore(part),
                  part.text);
  whole.words.insert(whole.words.end(), part.words.begin(), part.words.end());
  whole.missed.insert(whole.missed.end(), part.missed.begin(), part.missed.end());
}

void Shift(double seconds, Transcript& result) {
  const auto shift = [seconds](auto& ranges) {
    for (auto& range : ranges) {
      range.start += seconds;
      range.end += seconds;
    }
  };
  const std::string former_warning = MissedWarning(result.missed);
  shift(result.words);
  shift(result.missed);
  for (Alternative& alternative : result.alternatives) shift(alternative.words);
  std::ranges::replace(result.warnings, former_warning, MissedWarning(result.missed));
}

void ResultList::Close(double start, double end, bool endpoint) {
  Transcript& result = closed_.emplace_back(std::exchange(
      open_, {.segment = open_.segment + 1, .start = end, .language = open_.language}));
  result.final = true;
  result.endpoint = endpoint;
  result.start = start;
  result.end = end;
  if (!result.missed.empty()) result.warnings.push_back(MissedWarning(result.missed));
  if (with_alternative_) result.alternatives.push_back({result.text, result.words});
}

std::vector<Transcript> ResultList::Take(Partial partial, const Transcript& draft) {
  std::vector<Transcript> results = std::exchange(closed_, {});
  if (partial == Partial::kNone) return results;
  Transcript& so_far = results.emplace_back(Transcript{.segment = open_.segment,
                                                       .start = open_.start,
                                                       .end = draft.end,
                                                       .text = open_.text,
                                                       .language = open_.language});
  if (partial == Partial::kWords) {
    const size_t earlier = std::min(open_.words.size(), kMaxEarlierWords);
    so_far.words.assign(open_.words.end() - earlier, open_.words.end());
  }
  Append(draft, so_far);
  if (partial == Partial::kText) so_far.words.clear();
  for (Word& word : so_far.words) word.confidence = 1;
  return results;
}

}  // namespace parley::speech
