#pragma once

#include <memory>
#include <vector>

#include "speech/whisper/decoder.h"
#include "speech/whisper/hearing.h"
#include "speech/whisper/token_rules.h"

namespace parley::speech::whisper {

// Takes one encoded piece of audio through the decoder: it asks for the language, finds the text by
// beam search, and reads that once more, without timestamps, to place each token in time.
class Search {
 public:
  Search(const Model& model, Instructions instructions, EncodedAudio audio, double seconds);

  // The most sequences that it holds.
  int width() const { return instructions_.beam_size; }

  // In turns, with a run of the decoder between them, until Advance returns true.
  void Plan(Decoder& decoder);
  bool Advance(Decoder& decoder, nn::Queue& queue);

  Hearing TakeResult() { return std::move(result_); }

 private:
  enum class Phase { kListen, kWrite, kAlign };
  struct Draft {
    double mean_score() const { return score / static_cast<double>(written.size()); }

    std::vector<Choice> written;
    double score = 0;
  };
  struct Beam {
    Sequence sequence;
    Draft draft;
    int logits = -1;
  };

  void Listen(std::span<float> logits);
  void Extend(Decoder& decoder, nn::Queue& queue);
  bool Ends(Draft& draft, size_t length) const;
  void BeginAlignment();
  void PlaceTokens(nn::Queue& queue);

  const Model& model_;
  const Tokens& tokens_;
  const Instructions instructions_;
  const EncodedAudio audio_;
  const int ticks_;  // that have audio

  Phase phase_ = Phase::kListen;
  std::vector<Beam> beams_;
  std::vector<Draft> finished_;
  std::unique_ptr<nn::Buffer> attention_;
  Hearing result_;
};

}  // namespace parley::speech::whisper
