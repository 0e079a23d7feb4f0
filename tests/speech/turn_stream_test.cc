// A stream of turns, on a fake family, clock and executor.
#include "speech/stream/turn_stream.h"

#include <algorithm>
#include <optional>

#include "speech/sound_detector.h"
#include "speech/stream/results.h"
#include "support/fake_clock.h"
#include "support/manual_executor.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using speech::kFrameSamples;
using speech::kFrameSeconds;
using testing::ElementsAre;

std::vector<float> Sound(float word, int frames) {
  return std::vector<float>(static_cast<size_t>(frames) * kFrameSamples, 100 * word);
}

// Hears each run of equal samples as a word. Final results take as long as the test likes.
struct Family {
  struct Stream final : SpeechStream {
    explicit Stream(Family& owner) : family(owner) {}
    ~Stream() override { *cancelled = true; }
    void Cancel() override { *cancelled = true; }

    void PushAsync(AudioChunk chunk, Callback done) override {
      for (const float sample : chunk.samples) {
        const double now = static_cast<double>(count++) / speech::kVadSampleRate;
        if (std::exchange(previous, sample) == sample || sample == 0) continue;
        const Word word{absl::StrCat(sample / 100), now, now + kFrameSeconds};
        speech::Append(std::span(&word, 1), heard);
      }
      family.finals += chunk.last ? 1 : 0;
      (chunk.last ? family.slow : family.quick)
          .Post(WorkClass::kLiveAudio,
                [result = heard, gone = cancelled, done = std::move(done)]() mutable {
                  std::move(done)(*gone ? Results(absl::CancelledError()) : std::vector{result});
                });
    }

    Family& family;
    std::shared_ptr<bool> cancelled = std::make_shared<bool>();
    Transcript heard;
    int64_t count = 0;
    float previous = 0;
  };

  ManualExecutor quick;
  ManualExecutor slow;
  int finals = 0;
};

class TurnStreamTest : public testing::Test {
 protected:
  using Answer = std::shared_ptr<std::optional<SpeechStream::Results>>;

  ~TurnStreamTest() override {
    stream.reset();
    RunAll();
  }

  std::unique_ptr<SpeechStream> Open(StreamOptions options = {}) {
    options.sample_rate = speech::kVadSampleRate;
    const auto open = [this](const auto&) { return std::make_unique<Family::Stream>(family); };
    const auto vad = std::make_shared<speech::VadQueue>(family.quick, DetectSound);
    return Must(speech::OpenTurnStream({open, vad, family.quick, clock}, options));
  }

  void RunAll() {
    while (family.quick.RunOne() || family.slow.RunOne()) {
    }
  }

  Answer Begin(std::vector<float> samples, bool last = false) {
    auto answer = std::make_shared<Answer::element_type>();
    stream->PushAsync({.samples = std::move(samples), .last = last, .partial = Partial::kText},
                      [answer](SpeechStream::Results results) { *answer = std::move(results); });
    family.quick.RunAll();
    return answer;
  }

  std::vector<Transcript> Push(std::vector<float> samples, bool last = false) {
    const Answer answer = Begin(std::move(samples), last);
    RunAll();
    return Must(answer->value_or(absl::UnknownError("no answer")));
  }

  Family family;
  FakeClock clock;
  std::unique_ptr<SpeechStream> stream = Open();
};

TEST_F(TurnStreamTest, TheWordsAreReadyAtThePauseAndCloseAtTheEndpoint) {
  EXPECT_EQ(Push(Sound(0, 100)).back().activity, Activity::kSilence);
  EXPECT_EQ(Push(Sound(1, 2)).back().activity, Activity::kOnset);
  const Transcript speaking = Push(Sound(1, 8)).back();
  EXPECT_EQ(speaking.activity, Activity::kSpeech);
  EXPECT_EQ(speaking.text, "1");
  EXPECT_EQ(Push(Sound(0, 3)).back().activity, Activity::kPause);
  ASSERT_EQ(Push(Sound(0, 7)).size(), 1);
  const std::vector<Transcript> results = Push(Sound(0, 1));
  ASSERT_EQ(results.size(), 2);
  EXPECT_TRUE(results[0].final && results[0].endpoint);
  EXPECT_NEAR(results[0].words.at(0).start, 100 * kFrameSeconds, 1e-6);
  EXPECT_NEAR(results[1].silence, 11 * kFrameSeconds, 1e-6);
  EXPECT_EQ(family.finals, 1);
}

TEST_F(TurnStreamTest, ASlowModelHoldsUpNoChunkAndItsWorkEndsWhenSpeechResumes) {
  Push(Sound(1, 10));
  const Answer paused = Begin(Sound(0, 4));
  clock.Advance(127ms);
  family.quick.RunAll();
  EXPECT_FALSE(paused->has_value());
  clock.Advance(1ms);
  family.quick.RunAll();
  EXPECT_EQ(Must(paused->value_or(absl::UnknownError(""))).back().activity, Activity::kSpeech);
  EXPECT_TRUE(Begin(Sound(2, 10))->has_value());
  EXPECT_EQ(Push(Sound(0, 11)).front().text, "1 2");
  EXPECT_EQ(clock.timers(), 0);
}

TEST_F(TurnStreamTest, AChosenSilenceMakesTheEndpoint) {
  stream = Open({.endpoint_silence_ms = 1000});
  Push(Sound(1, 10));
  EXPECT_EQ(Push(Sound(0, 30)).size(), 1);
  EXPECT_TRUE(Push(Sound(0, 1)).front().endpoint);
}

TEST_F(TurnStreamTest, CancelAnswersAChunkThatWaits) {
  Push(Sound(1, 10));
  const Answer waiting = Begin(Sound(0, 20));
  stream->Cancel();
  family.quick.RunAll();
  EXPECT_THAT(waiting->value_or(absl::UnknownError("")), Fails(absl::StatusCode::kCancelled, ""));
}

// Some turns are long enough to be cut.
TEST_F(TurnStreamTest, EachWordComesOnceAndInItsTurnWhateverTheChunks) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<float> audio;
    std::vector<std::string> said(3);
    const auto add = [&](const std::vector<float>& more) {
      audio.insert(audio.end(), more.begin(), more.end());
    };
    for (std::string& turn : said) {
      for (int word = random.Int(1, 50); word > 0; --word) {
        add(Sound(static_cast<float>(word), random.Int(4, 20)));
        add(Sound(0, random.Int(2, 10)));
        absl::StrAppend(&turn, word, " ");
      }
      add(Sound(0, random.Int(11, 60)));
    }
    stream = Open();
    std::vector<std::string> heard(1);
    for (auto at = audio.begin(); at != audio.end();) {
      const auto end = at + std::min<ptrdiff_t>(random.Int(1, 9000), audio.end() - at);
      for (const Transcript& result : Push({std::exchange(at, end), end}, end == audio.end())) {
        if (result.final && !result.text.empty()) heard.back() += result.text + " ";
        if (result.endpoint) heard.emplace_back();
      }
    }
    EXPECT_THAT(heard, ElementsAre(said[0], said[1], said[2], ""));
  }
}

}  // namespace
}  // namespace parley::test
