#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "speech/kaldi_tools.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void ExpectSameTimes(std::span<const Word> words, std::span<const Word> wanted, double delay,
                     double tolerance) {
  ASSERT_EQ(words.size(), wanted.size());
  for (size_t i = 0; i < words.size(); ++i) {
    EXPECT_EQ(words[i].text, wanted[i].text);
    EXPECT_NEAR(words[i].start, wanted[i].start + delay, tolerance) << words[i].text;
    EXPECT_NEAR(words[i].end, wanted[i].end + delay, tolerance) << words[i].text;
  }
}

void ExpectOrdered(const Transcripts& results) {
  double time = 0;
  for (int segment = 0; const Transcript& result : results) {
    EXPECT_EQ(result.segment, segment++);
    EXPECT_LE(time, result.start + 1e-3);
    time = result.start - 1e-3;
    for (const Word& word : result.words) {
      EXPECT_LE(time, word.start) << word.text;
      EXPECT_LT(word.start, word.end) << word.text;
      time = word.end - 2e-3;
    }
    EXPECT_LE(time, result.end);
    time = result.end;
  }
}

class Results : public testing::Test {
 protected:
  // The sample up to the end of its nth word.
  Floats UpToWord(int n) { return Cut(Sample(), 0, Heard().words.at(n - 1).end); }
  const Transcript& Heard() {
    static const Transcript heard = engine_.Hear(Sample());
    return heard;
  }
  Floats FirstSentence() { return Cut(Sample(), 0, Heard().words.at(7).end + 0.05); }
  static constexpr char kFirstSentence[] = "the morning train leaves the station at seven";

  // Through Kaldi's own tools: the words of the best path, and its frames.
  static std::pair<std::string, int> ReadLattice(const std::string& lattice) {
    const Workshop shop;
    shop.Write("lattice", "a " + lattice);
    const std::vector<std::string> lines = absl::StrSplit(
        shop.Run("lattice-best-path ark:lattice ark,t:words ark,t:frames; cat words frames"), '\n');
    std::string text;
    for (const std::string_view id : absl::StrSplit(lines[0].substr(1), ' ', absl::SkipEmpty())) {
      absl::StrAppend(&text, text.empty() ? "" : " ",
                      Model(kStatic)->graph.vocabulary.Word(std::stoi(std::string(id))));
    }
    return {text, std::ranges::count(lines[1], ' ') - 1};
  }

  Engine engine_{Model(kReal)};
};

TEST_F(Results, HaveTheWordsInOrderAndALatticeThatKaldiReads) {
  EXPECT_EQ(Heard().text, SampleText());
  EXPECT_TRUE(Heard().final);
  EXPECT_THAT(Heard().warnings, IsEmpty());
  EXPECT_DOUBLE_EQ(Heard().end, 1.0 * Sample().size() / kRate);
  ExpectOrdered({Heard()});
  for (const Word& word : Heard().words) EXPECT_NEAR(word.confidence, 0.7, 0.3001) << word.text;
  EXPECT_EQ(ReadLattice(Heard().lattice).first, SampleText());
}

TEST_F(Results, HaveTheSameTimesAtAnySampleRate) {
  for (const int rate : {8000, 48000}) {
    const Transcript heard = engine_.Hear(Resample(FirstSentence(), rate), {.sample_rate = rate});
    ExpectSameTimes(heard.words, std::span(Heard().words).first(8), 0, 0.1);
  }
}

TEST_F(Results, WarnOfSamplesWithinOne) {
  Floats small = FirstSentence();
  for (float& sample : small) sample /= 32768;
  EXPECT_THAT(engine_.Hear(small).warnings, ElementsAre(HasSubstr("32768")));
}

TEST_F(Results, HaveTheWholeLastWordOfAClipThatEndsOnIt) {
  for (const int count : {3, 6, 8, 12, 16, 23}) {
    EXPECT_EQ(engine_.Hear(UpToWord(count)).words.back().text, Heard().words[count - 1].text);
  }
}

TEST_F(Results, AreEmptyForNextToNoAudio) {
  for (const char* model : {kReal, "lstm", "fbank", "pitch"}) {
    for (const int count : {0, 1, 100}) {
      const Floats samples(Sample().begin() + kRate, Sample().begin() + kRate + count);
      const Transcript heard = Engine(Model(model)).Hear(samples, {.alternatives = 2});
      EXPECT_TRUE(heard.final);
      if (model != std::string(kReal)) continue;  // a random network hears words in anything
      EXPECT_EQ(heard.text, "");
      EXPECT_EQ(ReadLattice(heard.lattice).first, "");
    }
  }
}

TEST_F(Results, AreEmptyForZerosAfterSpeech) {
  const auto stream = engine_.Open();
  engine_.Push(*stream, {.samples = FirstSentence(), .finalize = true});
  EXPECT_EQ(Text(engine_.Push(*stream, {.samples = Silence(30), .last = true})), "");
  const Transcript fresh = engine_.Hear(Silence(30));
  EXPECT_EQ(fresh.text, "");
  EXPECT_THAT(fresh.warnings, IsEmpty());
}

TEST_F(Results, CloseAtEndpointsWithSegments) {
  const Floats clip = Join({FirstSentence(), Silence(2)});
  const Transcripts results =
      engine_.Stream(Join({clip, Silence(6), clip}), {.segments = true}, 4000, {.lattice = true});
  ASSERT_EQ(results.size(), 3);
  ExpectOrdered(results);
  for (const Transcript& result : std::span(results).first(2)) {
    EXPECT_EQ(result.text, kFirstSentence);
    EXPECT_TRUE(result.endpoint);
    EXPECT_EQ(ReadLattice(result.lattice).first, kFirstSentence);
  }
  EXPECT_EQ(results[2].text, "");
  EXPECT_FALSE(results[2].endpoint);
}

TEST_F(Results, FollowTheStreamsEndpointSilence) {
  const auto utterances = [&](double pause, int silence_ms) {
    return engine_
        .Stream(Join({FirstSentence(), Silence(pause), FirstSentence()}),
                {.segments = true, .endpoint_silence_ms = silence_ms}, 4000)
        .size();
  };
  EXPECT_EQ(utterances(0.5, 200), 2);
  EXPECT_EQ(utterances(2, 3000), 1);
  EXPECT_EQ(utterances(6, 8000), 1);
  EXPECT_EQ(utterances(4, 3000), 2);
}

TEST_F(Results, FlagEachPauseOnceWithoutSegments) {
  const Floats clip = Join({FirstSentence(), Silence(3)});
  const Transcripts results =
      engine_.Stream(Join({clip, clip}), {}, 4000, {.partial = Partial::kText});
  EXPECT_EQ(std::ranges::count(results, true, &Transcript::endpoint), 2);
  EXPECT_EQ(std::ranges::count(results, true, &Transcript::final), 1);
  EXPECT_EQ(results[results.size() - 2].text, results.back().text);
}

// The clip is no whole number of frames, or of samples at the model's rate.
TEST_F(Results, KeepTheClockOverManyUtterances) {
  constexpr int kOddRate = 22050;
  Floats clip = Resample(Join({UpToWord(3), Silence(1.4)}), kOddRate);
  clip.resize(clip.size() / 441 * 441 + 301);
  const double period = 1.0 * clip.size() / kOddRate;
  for (const bool finalize : {false, true}) {
    const auto stream = engine_.Open({.sample_rate = kOddRate, .segments = !finalize});
    Transcripts results;
    for (int i = 1; i <= 30; ++i) {
      for (Transcript& result : engine_.Push(*stream, {.samples = clip, .finalize = finalize})) {
        EXPECT_LE(result.end, i * period + 1e-9);
        results.push_back(std::move(result));
      }
    }
    ASSERT_GE(results.size(), 29);
    ExpectOrdered(results);
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_NEAR(results[i].words.at(2).start, Heard().words[2].start + i * period, 0.07) << i;
    }
  }
}

TEST_F(Results, JoinThePiecesOfALongStream) {
  Floats audio;
  std::string text;
  for (int i = 0; i < 6; ++i) {
    audio = Join({audio, Sample(), Silence(1.5)});
    text += (i == 0 ? "" : " ") + SampleText();
  }
  const Transcript heard = engine_.Hear(audio, {.alternatives = 5});
  ASSERT_EQ(heard.text, text);
  ExpectOrdered({heard});
  ExpectSameTimes(std::span(heard.words).last(23), Heard().words, heard.end * 5 / 6, 0.15);
  EXPECT_EQ(heard.alternatives.at(0).text, text);
  const auto [best, frames] = ReadLattice(heard.lattice);
  EXPECT_EQ(best, text);
  EXPECT_NEAR(frames * 0.03, heard.end, 0.3);
}

// Rescoring changes words of the sample when a piece of the long stream closes.
TEST_F(Results, NeverChangeASettledWordInALaterPartialResult) {
  const Floats clip = Join({Sample(), Silence(1.5)});
  Transcripts results =
      Engine(Model("rescoring"))
          .Stream(Join({clip, clip, clip}), {}, 3000, {.partial = Partial::kWords});
  EXPECT_THAT(results.back().text, HasSubstr("stationed"));
  results.pop_back();
  std::string settled;
  int unsettled = 0;
  for (const Transcript& partial : results) {
    std::string now;
    std::string all;
    for (const Word& word : partial.words) {
      all += word.text + " ";
      if (word.settled) now += word.text + " ";
      EXPECT_LE(word.end, partial.end);
    }
    ASSERT_THAT(now, testing::StartsWith(settled));
    ASSERT_THAT(all, testing::StartsWith(now));
    ASSERT_EQ(all, partial.text.empty() ? "" : partial.text + " ");
    unsettled += all == now ? 0 : 1;
    settled = now;
  }
  EXPECT_GT(unsettled, 0);
  EXPECT_GT(settled.size(), 2.5 * SampleText().size());
}

TEST_F(Results, PartialWordsHaveAboutTheFinalTimes) {
  const auto stream = engine_.Open();
  const Transcripts partial =
      engine_.Push(*stream, {.samples = Join({Sample(), Silence(1)}), .partial = Partial::kWords});
  ExpectSameTimes(partial.at(0).words, Heard().words, 0, 0.05);
}

TEST_F(Results, ListDistinctAlternativesBestFirst) {
  Floats noisy = Sample();
  Random random(1);
  for (float& sample : noisy) sample += random.Real(-6000, 6000);
  const Transcript heard = engine_.Hear(noisy, {.alternatives = 4});
  ASSERT_EQ(heard.alternatives.size(), 4);
  std::set<std::string> texts;
  for (const Alternative& alternative : heard.alternatives) texts.insert(alternative.text);
  EXPECT_EQ(texts.size(), 4);
  EXPECT_LT(std::ranges::min(heard.words, {}, &Word::confidence).confidence, 0.9);

  const Workshop shop;
  shop.Write("lattice", "a " + heard.lattice);
  std::vector<double> scores;
  const auto best = shop.BestSequences("cat lattice", 4);
  for (const auto& [words, cost] : best.at("a")) scores.push_back(-cost);
  std::ranges::sort(scores, std::greater());
  for (size_t i = 0; i < 4; ++i) EXPECT_NEAR(heard.alternatives[i].score, scores.at(i), 0.02);
  EXPECT_THAT(Heard().alternatives, IsEmpty());
}

TEST_F(Results, HaveRoughTimesAndAWarningWithoutWordBoundaries) {
  ASSERT_EQ(Model(kStatic)->spec.word_boundaries, "");
  const Transcript heard = Engine(Model(kStatic)).Hear(FirstSentence());
  EXPECT_THAT(heard.warnings, ElementsAre(HasSubstr("word_boundary.int")));
  ExpectSameTimes(heard.words, std::span(Heard().words).first(8), 0, 0.5);
}

}  // namespace
}  // namespace parley::test
