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
  void Add(std::string_view text, std::span<const HeardToken> tokens) {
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
          (letter && !counted && votes_ > 0 && (unspaced || unspaced_))) {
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
  void Begin(std::span<const HeardToken> tokens) {
    words_.push_back({.start = tokens.front().start,
                      .end = tokens.back().end,
                      .confidence = tokens.front().probability,
                      .attached = !std::exchange(spaced_, false)});
    votes_ = 0;
  }

  void Count(std::span<const HeardToken> tokens) {
    Word& word = words_.back();
    if (votes_ == 0) word.start = tokens.front().start;
    word.end = tokens.back().end;
    for (const HeardToken& token : tokens) {
      word.confidence += (token.probability - word.confidence) / static_cast<float>(++votes_);
    }
  }

  std::vector<Word> words_;
  bool spaced_ = false;    // a space has come since the last word
  bool unspaced_ = false;  // the last letter is of a script without spaces
  int votes_ = 0;          // the tokens in the last word's confidence
};

}  // namespace

std::vector<Word> ToWords(std::span<const HeardToken> heard, const text::Tokenizer& tokenizer) {
  WordBuilder builder;
  std::string bytes;
  std::string text;
  size_t first = 0;
  for (size_t i = 0; i < heard.size(); ++i) {
    bytes += tokenizer.Bytes(heard[i].id);
    MoveCharacters(bytes, text);
    if (!bytes.empty() && i + 1 < heard.size()) continue;
    builder.Add(std::exchange(text, {}), heard.subspan(first, i + 1 - first));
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

}  // namespace parley::speech::whisper
