// Both passes are fakes that hear each sample as a word. Only the first takes a negative one for an
// endpoint, so a text that has one is the second's.
#include "speech/stream/second_pass.h"

#include <random>

#include "serving/fake_recognizer.h"
#include "support/manual_executor.h"
#include "support/status.h"

namespace parley::speech {
namespace {

using absl::StatusCode;
using test::Fails;
using test::Must;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

constexpr int kRate = 10;

class SecondPass : public ::testing::Test {
 protected:
  void Open(StreamOptions options) {
    options.sample_rate = kRate;
    stream = Must(recognizer->OpenStream(options));
  }

  void Send(AudioChunk chunk) {
    stream->PushAsync(std::move(chunk), [this](SpeechStream::Results results) {
      answers.push_back(std::move(results));
    });
  }

  std::vector<Transcript> Ask(AudioChunk chunk) {
    Send(std::move(chunk));
    executor.RunAll();
    return Must(answers.back());
  }

  // Such as "0 final: 1 2".
  std::vector<std::string> Texts(AudioChunk chunk) {
    std::vector<std::string> texts;
    for (const Transcript& result : Ask(std::move(chunk))) {
      texts.push_back(absl::StrCat(result.segment, result.final ? " final" : " partial",
                                   result.endpoint ? " at endpoint: " : ": ", result.text));
    }
    return texts;
  }

  test::ManualExecutor executor;
  test::EngineLog first;
  test::EngineLog second;
  std::unique_ptr<Recognizer> recognizer =
      WithSecondPass(std::make_unique<test::FakeRecognizer>(executor, first),
                     std::make_unique<test::FakeRecognizer>(executor, second));
  std::unique_ptr<SpeechStream> stream;
  std::vector<SpeechStream::Results> answers;
};

TEST_F(SecondPass, GivesTheFirstsPartialsAndTheSecondsFinals) {
  Open({.segments = true});
  EXPECT_THAT(Texts({.samples = {1, 2}, .partial = Partial::kText}), ElementsAre("0 partial: 1 2"));
  EXPECT_THAT(Texts({.samples = {3}}), IsEmpty());
  EXPECT_THAT(second.chunks, IsEmpty());
  EXPECT_THAT(
      Texts({.samples = {-1, 4, -2, 5}, .partial = Partial::kText}),
      ElementsAre("0 final at endpoint: 1 2 3 -1", "1 final at endpoint: 4 -2", "2 partial: 5"));
  EXPECT_THAT(Texts({.finalize = true, .partial = Partial::kText}), ElementsAre("2 final: 5"));
  EXPECT_THAT(Texts({.last = true}), ElementsAre("3 final: "));
  EXPECT_EQ(second.chunks.size(), 3) << "an utterance without words was heard again";
}

TEST_F(SecondPass, JoinsUtterancesWithoutSegments) {
  Open({.alternatives = 2});
  EXPECT_THAT(Texts({.samples = {1, -1, 2}, .partial = Partial::kText}),
              ElementsAre("0 partial at endpoint: 1 -1 2"));
  const Transcript partial = Ask({.partial = Partial::kWords}).at(0);
  EXPECT_FALSE(partial.endpoint);
  EXPECT_THAT(partial.words, ElementsAre(Field(&Word::settled, true), Field(&Word::settled, true),
                                         Field(&Word::settled, false)));
  const Transcript whole = Ask({.samples = {-2}, .last = true}).at(0);
  EXPECT_EQ(whole.text, "1 -1 2 -2");
  EXPECT_EQ(whole.start, 0);
  EXPECT_DOUBLE_EQ(whole.end, 0.4);
  EXPECT_THAT(whole.alternatives, ElementsAre(Field(&Alternative::text, whole.text)));
}

TEST_F(SecondPass, KeepsOrderAndTimesHoweverTheAudioArrives) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 40; ++round) {
    Open({.segments = round % 2 == 0});
    answers.clear();
    // A sample's size is its place, from 1. An endpoint that follows no word is not heard again.
    std::vector<std::string> expected;
    bool spoke = false;
    int place = 0;
    constexpr int kChunks = 30;
    for (int i = 0; i < kChunks; ++i) {
      AudioChunk chunk{.last = i == kChunks - 1, .partial = static_cast<Partial>(random() % 3)};
      for (int left = random() % 8; left > 0; --left) {
        const bool word = random() % 2 == 0;
        ++place;
        chunk.samples.push_back(word ? place : -place);
        if (std::exchange(spoke, word) || word)
          expected.push_back(absl::StrCat(chunk.samples.back()));
      }
      Send(std::move(chunk));
      for (int left = random() % 4; left > 0; --left) executor.RunOne();
    }
    executor.RunAll();
    ASSERT_EQ(answers.size(), kChunks);
    std::vector<std::string> heard;
    for (const SpeechStream::Results& answer : answers) {
      for (const Transcript& result : Must(answer)) {
        if (!result.final) continue;
        for (const Word& word : result.words) {
          heard.push_back(word.text);
          EXPECT_NEAR(word.end * kRate, std::abs(std::stoi(word.text)), 1e-6);
        }
      }
    }
    EXPECT_EQ(heard, expected);
  }
}

TEST_F(SecondPass, ClosesAnUtteranceThatOutgrowsTheLimit) {
  Open({.segments = true});
  const std::vector<float> second_of_speech(kRate, 1);
  size_t finals = 0;
  for (int i = 0; i < 3 * kMaxSecondPassSeconds; ++i) {
    const auto results = Ask({.samples = second_of_speech, .partial = Partial::kText});
    ASSERT_FALSE(results.back().final);
    finals += results.size() - 1;
  }
  ASSERT_EQ(finals, 2);
  EXPECT_EQ(second.chunks.at(1).samples.size(), (kMaxSecondPassSeconds + 2) * kRate);
}

TEST_F(SecondPass, GivesEachPassItsOptions) {
  Open({.endpoint_silence_ms = 300, .language = "de", .translate = true, .prompt = "p"});
  EXPECT_EQ(first.streams.at(0).endpoint_silence_ms, 300);
  EXPECT_FALSE(first.streams[0].translate);
  EXPECT_EQ(second.streams.at(0).language, "de");
  EXPECT_TRUE(second.streams[0].translate);
  EXPECT_EQ(second.streams[0].prompt, "p");

  Open({.segments = true, .phrases = {"1"}});
  EXPECT_THAT(Texts({.samples = {1, -1}}), ElementsAre("0 final at endpoint: 1"));
}

TEST_F(SecondPass, LeavesBoostsToTheSecondPass) {
  Open({.boost = {{"Zentrix", 3}, {"um", -3}}});
  EXPECT_THAT(first.streams.at(0).boost, IsEmpty());
  EXPECT_THAT(first.streams[0].keywords, ElementsAre("Zentrix"));
  EXPECT_EQ(second.streams.at(0).boost.size(), 2);
}

TEST_F(SecondPass, ARefusedChunkLeavesTheStreamAsItWas) {
  Open({});
  Send({.samples = {7}, .lattice = true});
  Send({.samples = {8, NAN}});
  EXPECT_THAT(answers, ElementsAre(Fails(StatusCode::kInvalidArgument, "second pass"),
                                   Fails(StatusCode::kInvalidArgument, "NaN")));
  EXPECT_THAT(Texts({.samples = {1, -1}, .last = true}), ElementsAre("0 final: 1 -1"));
}

TEST_F(SecondPass, DestroyingTheStreamInEitherPassAnswersEveryChunk) {
  for (const bool in_second : {false, true}) {
    Open({.segments = true});
    answers.clear();
    for (int i = 0; i < 3; ++i) Send({.samples = {1, -1}});
    if (in_second) executor.RunOne();
    EXPECT_EQ(second.chunks.size(), in_second ? 1 : 0);
    stream.reset();
    executor.RunAll();
    EXPECT_EQ(answers.size(), 3);
    EXPECT_THAT(answers, Each(Fails(StatusCode::kCancelled, "cancelled")));
    EXPECT_EQ(first.live_streams + second.live_streams, 0);
  }
}

}  // namespace
}  // namespace parley::speech
