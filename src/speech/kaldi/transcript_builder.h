#pragma once

#include <span>
#include <string>
#include <vector>

#include "parley/transcript.h"
#include "speech/kaldi/lattice/finisher.h"
#include "speech/kaldi/vocabulary.h"

namespace parley::speech {

// Places a search's frames in the stream's time.
struct FrameClock {
  double origin = 0;
  double frame_seconds = 0;
  double limit = 0;  // the end of the audio

  double Seconds(double frame) const;
};

// Gathers one result. A long one is searched in pieces, which this joins. It borrows the
// vocabulary.
class TranscriptBuilder {
 public:
  static constexpr size_t kMaxLatticeBytes = size_t{16} << 20;

  TranscriptBuilder(const Vocabulary& vocabulary, int alternatives)
      : vocabulary_(vocabulary), alternatives_(alternatives) {}

  // `searched` are the words of the search's best path, which partial results go on showing: the
  // piece's own words can differ from those that were reported as settled.
  void Append(FinishedUtterance piece, std::span<const TimedWord> searched,
              const FrameClock& clock);
  bool has_words() const { return !result_.words.empty(); }

  // The pieces so far, and then the `open` words, of which the first `settled` cannot change.
  Transcript Partial(std::span<const TimedWord> open, size_t settled, bool list_words,
                     const FrameClock& clock) const;

  // The final result. The builder starts afresh.
  Transcript Take(bool with_lattice);

 private:
  void AppendWords(std::span<const TimedWord> words, const FrameClock& clock, std::string& text,
                   std::vector<Word>* list) const;
  void AppendAlternatives(std::span<const Hypothesis> endings, const FrameClock& clock);

  const Vocabulary& vocabulary_;
  size_t alternatives_;
  Transcript result_;
  Transcript earlier_;  // what partial results show of the pieces
  std::vector<std::string> lattices_;
  size_t lattice_bytes_ = 0;
  bool degraded_ = false;
};

}  // namespace parley::speech
