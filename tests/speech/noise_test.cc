// Kaldi's words in and beside steady noise.
#include <cmath>
#include <numbers>
#include <set>

#include "speech/fixtures.h"
#include "speech/kaldi/noise_guard.h"
#include "support/random.h"

namespace parley::test {
namespace {

using speech::NoiseGuard;
using speech::TimedWord;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatNear;
using testing::IsEmpty;

enum class Noise { kHiss, kRumble, kHum, kBuzz, kTone, kRinging, kCount };

Floats MakeNoise(Noise kind, double seconds, float level, Random& random) {
  Floats samples(static_cast<size_t>(seconds * kRate));
  double rumble = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    const double time = 1.0 * i / kRate;
    const auto sine = [&](double hertz) { return std::sin(2 * std::numbers::pi * hertz * time); };
    const auto saw = [&](double hertz) { return 3 * std::fmod(hertz * time, 1) - 1.5; };
    const double hiss = random.Real(-1.7F, 1.7F);
    rumble = 0.99 * rumble + 0.14 * hiss;
    const double ringing = std::fmod(time, 3) < 2 ? sine(440) + sine(480) : 0;
    samples[i] =
        level *
        std::array{hiss, rumble, saw(50), saw(120), sine(425), ringing}[static_cast<int>(kind)];
  }
  return samples;
}

void ExpectShortWords(std::span<const Word> words) {
  for (const Word& word : words) EXPECT_LT(word.end - word.start, 1.01) << word.text;
}

TEST(NoiseGuard, KeepsOnlyTheSpeechOfALongWord) {
  constexpr float kFrame = 0.03F;
  Random random(1);
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    const auto kind = static_cast<Noise>(round % static_cast<int>(Noise::kCount));
    const float level = std::pow(10.0F, random.Real(1, 3.5F));
    // Noise up to frame 200, speech up to 250, and noise up to 450.
    const Floats audio = Join({MakeNoise(kind, 6, level, random), Cut(Sample(), 0.6, 2.1),
                               MakeNoise(kind, 6, level, random)});
    NoiseGuard guard(kRate, kFrame);
    for (std::span<const float> rest = audio; !rest.empty();) {
      const size_t count = std::min<size_t>(rest.size(), random.Int(1, 3000));
      guard.Accept(rest.first(count));
      rest = rest.subspan(count);
    }
    const int origin = random.Int(0, 100);
    guard.StartPiece(origin);
    const auto at = [&](int frame) { return static_cast<float>(frame - origin); };
    std::vector<TimedWord> words = {{1, at(100), at(195)}, {2, at(100), at(212)},
                                    {3, at(200), at(250)}, {4, at(238), at(450)},
                                    {5, at(300), at(310)}, {6, at(255), at(460)}};
    guard.Trim(words);
    const auto word = [&](uint32_t id, int first, int end, float slack) {
      return FieldsAre(id, FloatNear(at(first), slack), FloatNear(at(end), slack), 1);
    };
    EXPECT_THAT(words, ElementsAre(word(2, 200, 212, 3), word(3, 200, 250, 0), word(4, 238, 250, 3),
                                   word(5, 300, 310, 0)));
  }
}

TEST(KaldiInNoise, HearsNothingInHiss) {
  Random random(2);
  Engine engine(Model(kReal));
  for (const bool segments : {false, true}) {
    const Transcripts results = engine.Stream(MakeNoise(Noise::kHiss, 25, 300, random),
                                              {.segments = segments, .alternatives = 5}, 4000,
                                              {.partial = Partial::kWords});
    for (const Transcript& result : results) {
      ExpectShortWords(result.words);
      EXPECT_EQ(std::ranges::count(result.words, true, &Word::settled), 0);
    }
    EXPECT_EQ(results.back().text, "");
    EXPECT_THAT(results.back().alternatives, ElementsAre(FieldsAre("", IsEmpty(), testing::_)));
  }
}

TEST(KaldiInNoise, KeepsTheWordsBesideItAtTheirTimes) {
  Random random(3);
  Engine engine(Model(kReal));
  const std::vector<Word> clean = engine.Hear(Sample()).words;
  const double first = clean[1].start;  // of "morning train leaves the station at seven"
  const Floats speech = Cut(Sample(), first, clean[7].end);
  for (int round = 0; round < 2 * static_cast<int>(Noise::kCount); ++round) {
    SCOPED_TRACE(round);
    const float level = random.Real(100, 1500);
    const Floats noise = MakeNoise(static_cast<Noise>(round / 2), random.Real(3, 6), level, random);
    const Transcripts results = engine.Stream(Join({noise, speech, noise, speech, noise}),
                                              {.segments = round % 2 == 1, .alternatives = 3}, 4000,
                                              {.partial = Partial::kWords});
    std::vector<Word> heard;
    for (const Transcript& result : results) {
      ExpectShortWords(result.words);
      std::set<std::string> texts;
      for (const Alternative& other : result.alternatives) {
        ExpectShortWords(other.words);
        EXPECT_TRUE(texts.insert(other.text).second) << other.text;
      }
      if (result.final) heard.insert(heard.end(), result.words.begin(), result.words.end());
    }
    // The model may mishear a word that is cut so close, so only its times are compared.
    for (const size_t samples : {noise.size(), 2 * noise.size() + speech.size()}) {
      for (const Word& word : {clean[1], clean[7]}) {
        const double delay = 1.0 * samples / kRate - first;
        EXPECT_TRUE(std::ranges::any_of(heard,
                                        [&](const Word& one) {
                                          return std::abs(one.start - word.start - delay) < 0.15 &&
                                                 std::abs(one.end - word.end - delay) < 0.15;
                                        }))
            << word.text << " in " << Dump({{.words = heard}});
      }
    }
  }
}

TEST(KaldiInNoise, ClosesAnUtteranceThatHissFollows) {
  Random random(4);
  const Floats hiss = MakeNoise(Noise::kHiss, 10, 300, random);
  const Floats audio = Join({Cut(hiss, 0, 3), Sample(), hiss});
  const Transcripts results = Engine(Model(kReal)).Stream(audio, {.segments = true}, 4000);
  ASSERT_GE(results.size(), 2);
  const Transcript& last_spoken = results[results.size() - 2];
  EXPECT_LT(last_spoken.end - last_spoken.words.back().end, 3);
  EXPECT_EQ(results.back().text, "");
}

}  // namespace
}  // namespace parley::test
