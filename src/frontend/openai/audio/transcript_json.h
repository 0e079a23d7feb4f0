// The pieces of JSON that the answers about recordings and about live turns share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "parley/transcript.h"

namespace parley::frontend::openai {

// Adds to the items of a list, which has no brackets yet.
void AppendItem(std::string_view item, std::string& items);

// The logarithm of a word's confidence. Always finite.
double LogProbability(const Word& word);

// A text that grows by words, and what OpenAI's answers say beside it.
class TranscriptText {
 public:
  TranscriptText() = default;
  explicit TranscriptText(bool with_logprobs) : with_logprobs_(with_logprobs) {}

  void Add(std::span<const Word> words);
  void Add(const Transcript& utterance);
  // Starts a line with the channel's number in brackets.
  void StartTurn(int channel);

  const std::string& text() const { return text_; }
  // The items of the logprobs list, one for each word, if they are wanted.
  const std::string& logprobs() const { return logprobs_; }
  // The codes of the detected languages, in order.
  const std::vector<std::string>& languages() const { return languages_; }

  // The members "languages" and "logprobs", if there are such, each after a comma.
  std::string Details() const;

 private:
  bool with_logprobs_ = false;
  std::string text_;
  std::string logprobs_;
  std::vector<std::string> languages_;
};

// The member "usage", after a comma.
std::string UsageMember(double seconds);

}  // namespace parley::frontend::openai
