#pragma once

#include <optional>
#include <vector>

#include "parley/transcript.h"
#include "speech/vad/cutter.h"
#include "speech/whisper/hearing.h"

namespace parley::speech::whisper {

// Gets the words of one clip, and keeps Whisper to what is there: it withholds silence, drops text
// that has no sound under it, and sends again the speech that a run stopped short of.
class Window {
 public:
  static constexpr int kMaxRuns = 6;

  explicit Window(Clip clip);

  double start() const { return start_; }
  double end() const { return end_; }

  // Until it is done: NextSamples go to the model, and what that heard to Take.
  bool done() const { return unheard_.size() <= 0; }
  std::vector<float> NextSamples() const;
  void Take(const Hearing& hearing, const text::Tokenizer& tokenizer);

  // In the stream's time. None is empty.
  const std::vector<std::vector<Word>>& segments() const { return segments_; }
  // Of the first words. `sure` if the rest of the stream can be taken to be in it too.
  std::optional<int> language() const { return language_; }
  bool sure_of_language() const { return sure_of_language_; }

 private:
  void HearFrom(int frame);

  Clip clip_;
  const double start_;
  const double end_;
  const Loudness loudness_;
  Frames unheard_;
  int runs_ = 0;
  std::vector<std::vector<Word>> segments_;
  std::optional<int> language_;
  bool sure_of_language_ = false;
};

}  // namespace parley::speech::whisper
