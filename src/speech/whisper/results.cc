#include "speech/whisper/results.h"

#include <algorithm>
#include <utility>

namespace parley::speech::whisper {
namespace {

void Append(std::span<const Word> words, Transcript& transcript) {
  for (const Word& word : words) {
    if (!transcript.text.empty() && !word.attached) transcript.text += ' ';
    transcript.text += word.text;
    transcript.words.push_back(word);
  }
}

}  // namespace

void Results::Add(const Window& window, const std::string& language, bool closes) {
  std::erase_if(guess_, [&](const Word& word) { return word.start <= window.end(); });
  if (!language.empty()) open_.language = language;
  for (const std::vector<Word>& words : window.segments()) {
    Append(words, open_);
    if (utterance_ != Utterance::kSegment) continue;
    Close(words.front().start, words.back().end, !closes || &words != &window.segments().back());
  }
  if (utterance_ == Utterance::kWindow && !open_.words.empty()) {
    Close(open_.start, window.end(), !closes);
  } else if (closes && (utterance_ != Utterance::kSegment || window.segments().empty())) {
    Close(open_.start, window.end(), false);
  }
  if (utterance_ != Utterance::kStream) open_.start = window.end();
}

void Results::Close(double start, double end, bool endpoint) {
  Transcript& result = closed_.emplace_back(std::exchange(
      open_, {.segment = open_.segment + 1, .start = end, .language = open_.language}));
  result.final = true;
  result.endpoint = endpoint;
  result.start = start;
  result.end = end;
  if (with_alternative_) result.alternatives.push_back({result.text, result.words});
}

void Results::Guess(const Window& window) {
  guess_.clear();
  for (const std::vector<Word>& words : window.segments()) {
    guess_.insert(guess_.end(), words.begin(), words.end());
  }
  for (Word& word : guess_) word.settled = false;
}

std::vector<Transcript> Results::Take(Partial partial, double audio_seconds) {
  std::vector<Transcript> results = std::exchange(closed_, {});
  if (partial == Partial::kNone) return results;
  Transcript& so_far = results.emplace_back(Transcript{.segment = open_.segment,
                                                       .start = open_.start,
                                                       .end = audio_seconds,
                                                       .text = open_.text,
                                                       .language = open_.language});
  const size_t earlier = std::min(open_.words.size(), kMaxEarlierWords);
  so_far.words.assign(open_.words.end() - earlier, open_.words.end());
  Append(guess_, so_far);
  for (Word& word : so_far.words) word.confidence = 1;
  if (partial == Partial::kText) so_far.words.clear();
  return results;
}

}  // namespace parley::speech::whisper
