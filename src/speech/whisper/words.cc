#include "speech/whisper/words.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <string>
#include <utility>

#include "base/utf8.h"

namespace parley::speech::whisper {
namespace {

bool IsWrittenWithoutSpaces(UChar32 character) {
  const int kind = u_getIntPropertyValue(character, UCHAR_LINE_BREAK);
  return kind == U_LB_IDEOGRAPHIC || kind == U_LB_COMPLEX_CONTEXT ||
         kind == U_LB_CONDITIONAL_JAPANESE_STARTER;
}

class WordBuilder {
 public:
  // `text` is whole characters, which these tokens spell.
  void Add(std::string_view text, std::span<const TimedToken> tokens) {
    bool counted = false;
    for (size_t next = 0; next < text.size();) {
      const size_t at = next;
      UChar32 character = 0;
      U8_NEXT_UNSAFE(text, next, character);
      if (u_isUWhiteSpace(character) || u_charType(character) == U_CONTROL_CHAR) {
        spaced_ = true;
        continue;
      }
      const bool letter = u_isalnum(character);
      const bool unspaced = letter && IsWrittenWithoutSpaces(character);
      if (spaced_ || words_.empty() ||
          (letter && !counted && scored_tokens_ > 0 && (unspaced || unspaced_))) {
        Begin(tokens);
        counted = false;
      }
      words_.back().text += text.substr(at, next - at);
      if (letter) unspaced_ = unspaced;
      if (letter && !std::exchange(counted, true)) Count(tokens);
    }
  }

  std::vector<Word> Take() { return std::move(words_); }

 private:
  void Begin(std::span<const TimedToken> tokens) {
    words_.push_back({.start = tokens.front().start,
                      .end = tokens.back().end,
                      .confidence = tokens.front().probability,
                      .attached = !std::exchange(spaced_, false)});
    scored_tokens_ = 0;
  }

  void Count(std::span<const TimedToken> tokens) {
    Word& word = words_.back();
    if (scored_tokens_ == 0) word.start = tokens.front().start;
    word.end = tokens.back().end;
    for (const TimedToken& token : tokens) {
      word.confidence +=
          (token.probability - word.confidence) / static_cast<float>(++scored_tokens_);
    }
  }

  std::vector<Word> words_;
  bool spaced_ = false;    // a space has come since the last word
  bool unspaced_ = false;  // the last letter is of a script without spaces
  int scored_tokens_ = 0;  // the tokens in the last word's confidence
};

// In noise Whisper doubts that there is speech, and then writes something unlikely or a stock
// phrase.
bool IsHallucinated(const Hypothesis& hypothesis) {
  constexpr float kDoubt = 0.6F;
  constexpr float kUnlikely = -1;
  constexpr size_t kPhraseTokens = 8;
  size_t tokens = 0;
  for (const TimedSegment& segment : hypothesis.segments) tokens += segment.tokens.size();
  return hypothesis.no_speech_probability > kDoubt &&
         (hypothesis.mean_log_probability < kUnlikely || tokens <= kPhraseTokens);
}

}  // namespace

std::vector<Word> ToWords(std::span<const TimedToken> tokens, const text::Tokenizer& tokenizer) {
  WordBuilder builder;
  std::string bytes;
  std::string text;
  size_t first = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    bytes += tokenizer.Bytes(tokens[i].id);
    MoveCharacters(bytes, text);
    if (!bytes.empty() && i + 1 < tokens.size()) continue;
    builder.Add(std::exchange(text, {}), tokens.subspan(first, i + 1 - first));
    first = i + 1;
  }
  std::vector<Word> words = builder.Take();
  // Whisper may leave out the space at the start of a segment.
  if (!words.empty() && words[0].attached) {
    UChar32 character = 0;
    U8_GET_UNSAFE(words[0].text, 0, character);
    words[0].attached = IsWrittenWithoutSpaces(character);
  }
  return words;
}

SpanHypothesis ToSpanHypothesis(const Hypothesis& hypothesis, const text::Tokenizer& tokenizer) {
  SpanHypothesis span{.language = hypothesis.language,
                      .language_probability = hypothesis.language_probability};
  if (IsHallucinated(hypothesis)) return span;
  for (const auto& [start, end, tokens] : hypothesis.segments) {
    span.segments.push_back({start, end, ToWords(tokens, tokenizer)});
  }
  return span;
}

}  // namespace parley::speech::whisper
