#pragma once

#include <optional>
#include <vector>

#include "speech/stream/span_model.h"
#include "speech/vad/cutter.h"

namespace parley::speech {

// Gets the words of one clip, and keeps the model to what is there: it withholds silence, drops
// text that has no sound under it, and decodes again the speech that a hypothesis stopped short of.
class Span {
 public:
  explicit Span(Clip clip);

  double end() const { return end_; }

  // Until it is done, NextSamples go to the model, and their hypothesis to Take.
  bool done() const { return undecoded_.size() <= 0; }
  std::vector<float> NextSamples() const;
  void Take(SpanHypothesis hypothesis);

  // The words of each segment, in the stream's time. None is empty.
  const std::vector<std::vector<Word>>& segments() const { return segments_; }
  // The language of the first words, and whether the rest of the stream can be taken to share it.
  std::optional<int> language() const { return language_; }
  bool sure_of_language() const { return sure_of_language_; }

 private:
  void DecodeFrom(int frame);

  Clip clip_;
  const double start_;
  const double end_;
  const Loudness loudness_;
  Frames undecoded_;
  int attempts_ = 0;
  std::vector<std::vector<Word>> segments_;
  std::optional<int> language_;
  bool sure_of_language_ = false;
};

}  // namespace parley::speech
