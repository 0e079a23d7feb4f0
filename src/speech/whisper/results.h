#pragma once

#include <span>
#include <string>
#include <vector>

#include "parley/recognizer.h"
#include "speech/whisper/window.h"

namespace parley::speech::whisper {

// What makes one final result.
enum class Utterance { kStream, kWindow, kSegment };

// Turns the finished windows of a stream, in order, into its results.
class Results {
 public:
  // A partial result lists at most this many words of earlier windows, so that its cost levels off.
  static constexpr size_t kMaxEarlierWords = 200;

  Results(Utterance utterance, bool with_alternative)
      : utterance_(utterance), with_alternative_(with_alternative) {}

  // `closes`: the window ends with a chunk that is last or finalizes.
  void Add(const Window& window, const std::string& language, bool closes);
  // Replaces the guess at the words that follow the finished windows.
  void Guess(const Window& window);

  // The final results since the last call, and then a partial one if it is wanted.
  std::vector<Transcript> Take(Partial partial, double audio_seconds);

 private:
  void Close(double start, double end, bool endpoint);

  const Utterance utterance_;
  const bool with_alternative_;
  Transcript open_;
  std::vector<Word> guess_;
  std::vector<Transcript> closed_;
};

}  // namespace parley::speech::whisper
