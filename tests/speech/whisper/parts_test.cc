// What surrounds Whisper's network: cutting, rules for tokens, words, times and guards.
#include <cmath>
#include <numeric>

#include "speech/fixtures.h"
#include "speech/stream/span.h"
#include "speech/whisper/alignment.h"
#include "speech/whisper/token_rules.h"
#include "speech/whisper/words.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::speech::whisper {
namespace {

using test::Floats;
using test::kRate;
using test::Must;
using testing::ElementsAre;

constexpr int kVocabulary = 51865;

const Tokens& TinyTokens() {
  static const Tokens tokens = Must(Tokens::Read(
      test::WhisperDir(), Must(transformer::ModelConfig::Read(test::WhisperDir() / "config.json")),
      Must(transformer::ModelConfig::Read(test::WhisperDir() / "generation_config.json")),
      kVocabulary));
  return tokens;
}

// A token for each tenth of a second from `start` on.
std::vector<TimedToken> Heard(std::string_view text, double start = 0) {
  std::vector<TimedToken> heard;
  for (const TokenId id : Must(TinyTokens().tokenizer->Encode(text, false))) {
    heard.push_back({id, 0.5F, start, start + 0.1});
    start += 0.1;
  }
  return heard;
}

// Noise that is loud and soft in turns, for these seconds.
Floats Bursts(test::Random& random, std::initializer_list<double> lengths) {
  Floats samples;
  for (bool loud = true; const double seconds : lengths) {
    const float level = std::exchange(loud, !loud) ? 0.3F : 0.001F;
    samples = test::Join({samples, random.Reals(std::lround(seconds * kRate), -level, level)});
  }
  return samples;
}

TEST(WhisperCutter, LosesNoSampleHoweverTheyArrive) {
  for (int seed = 0; seed < 20; ++seed) {
    test::Random random(seed);
    const auto length = [&] { return random.Real(0.1, 3); };
    const Floats samples = Bursts(random, {length(), length(), length(), length(), length()});
    const auto cut = [&](int most) {
      Cutter cutter(250, {30, seed % 2 == 0});
      std::vector<Clip> clips;
      for (std::span rest(samples); !rest.empty();) {
        const size_t count = std::min<size_t>(random.Int(1, most), rest.size());
        std::ranges::move(cutter.Add(rest.first(count)), std::back_inserter(clips));
        rest = rest.subspan(count);
      }
      clips.push_back(cutter.Flush());
      Floats joined;
      std::vector<int64_t> starts;
      for (const Clip& clip : clips) {
        EXPECT_LE(clip.samples.size(), 250 * kFrameSamples);
        EXPECT_EQ(clip.first_sample, joined.size());
        starts.push_back(clip.first_sample);
        joined = test::Join({joined, clip.samples});
      }
      EXPECT_TRUE(joined == samples);
      return starts;
    };
    EXPECT_EQ(cut(300), cut(100000)) << seed;
  }
}

TEST(WhisperCutter, CutsAFullWindowInAPause) {
  test::Random random(1);
  const auto clips = Cutter(3000, {}).Add(Bursts(random, {8, 2, 14, 0.5, 10}));
  ASSERT_EQ(clips.size(), 1);
  EXPECT_NEAR(clips[0].end(), 24.25, 0.25);
}

TEST(WhisperCutter, KeepsAnUtteranceWholeAfterALongWait) {
  test::Random random(1);
  const auto clips =
      Cutter(3000, {.cut = true}).Add(Bursts(random, {0, 23, 2, 0.3, 2, 0.4, 2.5, 0.3, 1, 1}));
  ASSERT_EQ(clips.size(), 2);
  EXPECT_NEAR(clips[1].start(), 22.5, 0.1);
  EXPECT_NEAR(clips[1].end(), 32.15, 0.15);
}

TEST(WhisperRules, KeepTimestampsInPairsAndInOrder) {
  const Tokens& tokens = TinyTokens();
  test::Random random(1);
  const Floats noise = random.Reals(2 * kVocabulary, -5, 5);
  for (int round = 0; round < 10; ++round) {
    std::vector<ScoredToken> written;
    std::string kinds;
    TokenId last_time = tokens.first_time;
    for (int step = 0; step < 20 && !kinds.ends_with('e'); ++step) {
      const auto from = noise.begin() + random.Int(0, kVocabulary);
      Floats logits(from, from + kVocabulary);
      logits[random.Int(0, tokens.first_time)] += random.Flip() ? 20 : 0;
      logits[random.Int(tokens.end + 1, tokens.no_times)] = 100;
      const TokenId token = written.emplace_back(TopTokens(tokens, written, logits, 3).at(0)).token;
      kinds += tokens.IsText(token) ? 'w' : tokens.IsTime(token) ? 't' : "e?"[token != tokens.end];
      if (!tokens.IsTime(token)) continue;
      EXPECT_GE(token, std::exchange(last_time, token));
    }
    EXPECT_THAT(kinds, testing::MatchesRegex("(tw+t)*(tw*)?e?"));
  }
}

TEST(WhisperRules, TellALoopFromAFewRepeats) {
  const auto kept = [](const std::string& start, const std::string& again, int times) {
    std::string text = start;
    for (int i = 0; i < times; ++i) text += again;
    std::vector<ScoredToken> written;
    for (const TimedToken& token : Heard(text)) written.push_back({token.id});
    return FindLoop(TinyTokens(), written);
  };
  EXPECT_EQ(kept(" I said", " no,", 6), 0);
  EXPECT_EQ(kept(" I said", " no,", 12), 4);
  EXPECT_EQ(kept("", " one two three four five six seven eight", 3), 0);
  EXPECT_EQ(kept("", " one two three four five six seven eight", 4), 8);
}

TEST(WhisperWords, SpellTheTextAgain) {
  const auto words_of = [](const char* text) {
    std::string spelled;
    for (const Word& word : ToWords(Heard(text), *TinyTokens().tokenizer)) {
      spelled += (word.attached ? "|" : " ") + word.text;
    }
    return spelled;
  };
  EXPECT_EQ(words_of(" \"Isn't it\n 7:45, Mr. O'Hare?\""), " \"Isn't it 7:45, Mr. O'Hare?\"");
  EXPECT_EQ(words_of("Паром уходит 👍"), " Паром уходит 👍");
  EXPECT_EQ(words_of("我们走吧。OK"), "|我们|走吧。|OK");
}

TEST(WhisperAlignment, FindsAPathThatIsPlantedInNoise) {
  for (int seed = 0; seed < 10; ++seed) {
    test::Random random(seed);
    constexpr int kHeads = 3;
    constexpr int kTicks = 300;
    std::vector<int> starts{0};
    while (starts.size() < 11) starts.push_back(starts.back() + random.Int(8, 25));
    const int heard = starts.back();
    const int rows = std::ssize(starts) - 1;
    Floats weights = random.Reals(kHeads * rows * kTicks, 0, 0.1);
    for (int i = 0; i < kHeads * rows; ++i) {
      for (int t = starts[i % rows]; t < starts[i % rows + 1]; ++t) weights[i * kTicks + t] += 1;
    }
    const std::vector<int> found = Align({weights, kHeads, rows, kTicks}, 0, heard);
    ASSERT_EQ(found.size(), rows);
    for (int row = 0; row < rows; ++row) EXPECT_NEAR(found[row], starts[row], 1) << seed;
  }
}

class WhisperWindow : public testing::Test {
 protected:
  // Sound from 0 to 2 s and from 5 to 7 s.
  static Span Make() {
    test::Random random(1);
    Cutter cutter(3000, {});
    cutter.Add(Bursts(random, {2, 3, 2, 0.5}));
    return Span(cutter.Flush());
  }

  std::vector<std::string> Take(const Hypothesis& hypothesis) {
    window_.Take(ToSpanHypothesis(hypothesis, *TinyTokens().tokenizer));
    std::vector<std::string> words;
    for (const auto& segment : window_.segments()) {
      for (const Word& word : segment) words.push_back(word.text);
    }
    return words;
  }

  Span window_ = Make();
};

TEST_F(WhisperWindow, DropsTextThatHasNoSoundUnderIt) {
  EXPECT_THAT(Take({.segments = {{0, 2, Heard(" One")},
                                 {3, 4, Heard(" Thanks", 3)},
                                 {5, 7, Heard(" Two", 5)}}}),
              ElementsAre("One", "Two"));
  EXPECT_TRUE(window_.done());
}

TEST_F(WhisperWindow, GoesOnAfterARunThatOnlyInvented) {
  EXPECT_THAT(Take({.segments = {{3, 4, Heard(" Thanks", 3)}}}), ElementsAre());
  EXPECT_FALSE(window_.done());
}

TEST_F(WhisperWindow, DropsAShortPhraseThatTheModelDoubts) {
  EXPECT_THAT(Take({.no_speech_probability = 0.9F, .segments = {{0, 7, Heard(" Thank you.")}}}),
              ElementsAre());
  EXPECT_TRUE(window_.done());
}

TEST_F(WhisperWindow, SendsAgainWhatARunStoppedShortOf) {
  Take({.segments = {{0, 2, Heard(" One")}}});
  ASSERT_FALSE(window_.done());
  EXPECT_NEAR(window_.NextSamples().size(), 3.5 * kRate, 0.1 * kRate);
  EXPECT_THAT(Take({.segments = {{1, 3, Heard(" Two", 1.5)}}}), ElementsAre("One", "Two"));
  EXPECT_NEAR(window_.segments()[1][0].start, 5.5, 0.1);
  EXPECT_TRUE(window_.done());
}

}  // namespace
}  // namespace parley::speech::whisper
