// What a Recognizer returns. Plain values; times are seconds from the start of the stream.
#pragma once

#include <string>
#include <vector>

namespace parley {

struct Word {
  std::string text;
  double start = 0;
  double end = 0;
  // The word's posterior probability in a final result; 1 in a partial one.
  float confidence = 1;
  // No later partial result will change this word. True for all words of a final result.
  bool settled = true;
  // It follows the word before with no space, as in Chinese.
  bool attached = false;
};

struct TimeRange {
  double start = 0;
  double end = 0;
};

struct Alternative {
  std::string text;
  std::vector<Word> words;
  // The log-likelihood of the path. Only differences between alternatives mean anything.
  double score = 0;
};

// What the voice detector hears at the end of a chunk.
enum class Activity {
  kSilence,  // no utterance is open
  kOnset,    // one may be beginning
  kSpeech,
  kPause,  // unless speech resumes, the utterance will close with the words that it has now
};

struct Transcript {
  // False for a partial result, which later ones replace.
  bool final = false;
  // In a final result: an endpoint rule closed the utterance. In a partial one: a rule fired during
  // this chunk, but the stream does not report segments.
  bool endpoint = false;
  // The utterance's index in its stream, and the part of the audio that it covers.
  int segment = 0;
  double start = 0;
  double end = 0;
  std::string text;
  std::vector<Word> words;
  // Best first. Final results only, and only if StreamOptions::alternatives asks for them.
  std::vector<Alternative> alternatives;
  // A binary Kaldi CompactLattice. Final results only, and only if the chunk asks for it.
  std::string lattice;
  std::vector<std::string> warnings;
  // The code of the spoken language, if the model tells it.
  std::string language;
  // Speech for which the model found no words. A warning gives these times too.
  std::vector<TimeRange> missed;
  // Both are for a partial result of a stream with StreamOptions::turns.
  Activity activity = Activity::kSilence;
  double silence = 0;  // the seconds since speech
};

}  // namespace parley
