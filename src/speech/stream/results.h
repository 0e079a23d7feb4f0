#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "parley/recognizer.h"

namespace parley::speech {

// A partial result lists at most this many words before its draft, so that its cost levels off.
inline constexpr size_t kMaxEarlierWords = 200;

// These extend a transcript's text and its list of words.
void Append(std::span<const Word> words, Transcript& whole);
void Append(const Transcript& part, Transcript& whole);

// Moves the times of a result's words, alternatives and missed speech.
void Shift(double seconds, Transcript& result);

// A stream's results that wait for their chunk's answer, and the utterance that is still open.
class ResultList {
 public:
  explicit ResultList(const StreamOptions& options) : with_alternative_(options.alternatives > 0) {}

  Transcript& open() { return open_; }
  // Makes the open utterance a final result. The next one starts at `end`.
  void Close(double start, double end, bool endpoint);

  // The final results since the last call. Unless `partial` is kNone, a partial one follows: the
  // open utterance, and then the words of `draft` up to its end.
  std::vector<Transcript> Take(Partial partial, const Transcript& draft);

 private:
  const bool with_alternative_;
  Transcript open_;
  std::vector<Transcript> closed_;
};

}  // namespace parley::speech
