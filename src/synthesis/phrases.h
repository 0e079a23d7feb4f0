// From clauses and their phonemes to what the network reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "synthesis/clauses.h"
#include "synthesis/voice_config.h"

namespace parley::synthesis {

// Clauses that are spoken together, since a voice's melody spans a sentence.
struct Passage {
  // The clauses that start the text, up to the end of their sentence. None if the first has not
  // ended.
  static Passage Take(std::string_view text, bool last);

  // The clauses as a phonemizer should see them.
  std::vector<std::string> Lines() const;

  std::string text;
  std::vector<Clause> clauses;
};

// The input of one run of the encoder.
struct Phrase {
  // A word ends with the first `ids` ids, and with the first `bytes` bytes of the passage.
  struct Word {
    size_t ids = 0;
    size_t bytes = 0;
  };

  std::vector<int64_t> ids;
  std::vector<Word> words;
  bool ends_sentence = false;
};

// Usually one phrase: none if there is nothing to pronounce, and several if numbers make it long.
std::vector<Phrase> MakePhrases(const VoiceConfig& voice, const Passage& passage,
                                std::span<const std::string> phonemes);

}  // namespace parley::synthesis
