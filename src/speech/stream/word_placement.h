// The two halves of one rule: words lie on speech, and speech has words. Times are seconds from the
// first frame.
#pragma once

#include <span>
#include <vector>

#include "parley/transcript.h"
#include "speech/vad/frames.h"

namespace parley::speech {

// Bounds each word by the stretch of speech that it lies on. It drops those that are more than
// `reach` seconds from any, and those that the audio has no room for.
std::vector<Word> PlaceWords(std::span<const Word> words, std::span<const Frames> speech,
                             double reach);

// For words whose times say little, as in a translation: keeps them all, within these frames.
std::vector<Word> BoundWords(std::vector<Word> words, Frames frames);

// Where speech stops, a model may go on with a word that could come next. It has little confidence,
// and lies in the moment that the detector takes to notice the end.
bool IsContinuation(const Word& last, Frames speech);

// Whether a long pause or the end of a sentence lies between two placed words.
bool EndsSegment(const Word& word, const Word& next, std::span<const Frames> speech);

// The parts of a stretch that placed words leave unexplained: all of it, or long holes.
std::vector<Frames> FindMissed(std::span<const Word> words, Frames stretch);

// Appends the times of frames that count from `start`, up to `end`. Close ones are joined.
void AddMissed(std::span<const Frames> frames, double start, double end,
               std::vector<TimeRange>& missed);

}  // namespace parley::speech
