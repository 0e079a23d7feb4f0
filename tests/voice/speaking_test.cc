// Spoken answers: pacing, interruptions, and what the history keeps. A letter or a space takes 50
// ms.
#include <cstring>
#include <map>

#include "support/random.h"
#include "voice/fake_synthesizer.h"
#include "voice/rig.h"

namespace parley::test {
namespace {

std::vector<int16_t> SoundOf(const Responses& responses) {
  std::vector<int16_t> samples;
  for (const Response& response : *responses) {
    const serving::Tensor* sound = serving::FindTensor(response.outputs, serving::kSoundOutput);
    if (sound == nullptr) continue;
    const size_t before = samples.size();
    samples.resize(before + sound->data.size() / sizeof(int16_t));
    std::memcpy(&samples[before], sound->data.data(), sound->data.size());
  }
  return samples;
}

std::chrono::milliseconds LengthOf(const Responses& responses) {
  return 1000ms * SoundOf(responses).size() / kFakeVoiceRate;
}

// A fade changes only a few samples of a byte. The space that opens an answer is not spoken.
std::string SpokenIn(const Responses& responses) {
  const std::vector<int16_t> samples = SoundOf(responses);
  std::string text = " ";
  for (auto at = samples.begin(); samples.end() - at >= kSamplesPerByte; at += kSamplesPerByte) {
    text += static_cast<char>(*std::max_element(at, at + kSamplesPerByte));
  }
  return text;
}

class SpeakingTest : public VoiceTest {
 protected:
  SpeakingTest() {
    h.models.Replace("say", {voice});
    h.model =
        Must(serving::VoiceModel::Load({"voice", "speech", "chat", "say"}, h.models, h.clock));
  }
  ~SpeakingTest() override {
    h.table->Lose(*carrier);
    h.executor.RunAll();
  }

  void Wait(std::chrono::milliseconds time) {
    for (; time > 0ms; time -= 10ms) {
      h.clock.Advance(10ms);
      h.executor.RunAll();
    }
  }

  const std::shared_ptr<FakeVoice> voice = std::make_shared<FakeVoice>(h.executor);
};

TEST_F(SpeakingTest, TheSoundLeavesJustBeforeItIsDue) {
  const Responses answer = Run(Audio({1, kPause}, kStart));
  for (auto time = 0ms; time < 1050ms; time += 10ms, Wait(10ms)) {
    ASSERT_GE(LengthOf(answer), time + 50ms);
    ASSERT_LE(LengthOf(answer), time + 80ms);
  }
  Wait(100ms);
  EXPECT_THAT(Events(answer), ElementsAre("heard", "answer", "done"));
  EXPECT_EQ(SpokenIn(answer), AnswerOf(answer));
}

TEST_F(SpeakingTest, AnAnswerThatNothingCanInterruptIsNotPaced) {
  const Responses unary = Run({.inputs = {WavData({1, 2})}, .unary = true});
  EXPECT_EQ(SpokenIn(unary), AnswerAsText({{"user", "1 2"}}));
  EXPECT_EQ(Field(unary->back(), "sample_rate"), "1000");
  EXPECT_EQ(LengthOf(Run(With(Audio({1, kPause}, kStart), "interrupt_words", "0"))), 1150ms);
}

TEST_F(SpeakingTest, TheFirstSoundIsReadyAtTheEndpointAndTheRestWaits) {
  EXPECT_EQ(LengthOf(Run(Audio({kSpeechBegins, 1, kSpeechPauses}, kStart))), 0ms);
  EXPECT_EQ(voice->synthesized.size(), 11);
  const Responses answer = h.Send(Audio({kPause}));
  h.executor.RunOne();  // the recognizer
  EXPECT_EQ(LengthOf(answer), 80ms);
}

TEST_F(SpeakingTest, SpeechStopsTheSoundAndTheHistoryKeepsWhatWasPlayed) {
  const Responses first = Run(Audio({1, kPause}, kStart));
  Wait(450ms);
  Run(Audio({kSpeechBegins}));
  const auto sent = LengthOf(first);
  EXPECT_LE(sent, 450ms + 85ms);
  Wait(500ms);
  Run(Audio({2, 3}));
  EXPECT_EQ(LengthOf(first), sent);
  ASSERT_THAT(Events(first), ElementsAre("heard", "answer", "interrupted"));
  const std::string played = AnswerOf(first).substr(0, 8);
  EXPECT_EQ(Field(first->back(), "text"), played);
  const Responses second = Run(Audio({kPause}));
  EXPECT_EQ(AnswerOf(second),
            AnswerAsText({{"user", "1"}, {"assistant", played}, {"user", "2 3"}}));
}

TEST_F(SpeakingTest, ATurnGoesOnIfNoWordOfItsAnswerWasPlayed) {
  const Responses first = Run(Audio({1, kPause}, kStart));
  Wait(50ms);
  const Responses second = Run(Audio({2, kPause}));
  EXPECT_EQ(Field(first->back(), "text"), "");
  EXPECT_EQ(AnswerOf(second), AnswerAsText({{"user", "1 2"}}));
}

TEST_F(SpeakingTest, ACoughOrAHumOnlyDelaysTheAnswer) {
  const Responses answer = Run(Audio({1, kPause}, kStart));
  for (const std::vector<float>& sound : {std::vector<float>{}, {kHum}, {kHum, kHum}}) {
    Wait(200ms);
    Run(Audio({kSpeechBegins}));
    Run(Audio(sound));
    const auto sent = LengthOf(answer);
    Wait(300ms);
    EXPECT_EQ(LengthOf(answer), sent);
    Run(Audio({kSpeechPauses}));
    EXPECT_GT(LengthOf(answer), sent);
    EXPECT_THAT(Events(Run(Audio({kPause}))), ElementsAre("partial"));
  }
  Wait(1s);
  EXPECT_THAT(Events(answer), ElementsAre("heard", "answer", "done"));
  EXPECT_EQ(SpokenIn(answer), AnswerOf(answer));
  EXPECT_EQ(Output(Run(Audio({2, kPause}))->front()), "2");
}

TEST_F(SpeakingTest, OneWordInterruptsOnceItHasClosed) {
  const Responses answer = Run(Audio({1, kPause}, kStart));
  Wait(300ms);
  Run(Audio({kSpeechBegins, 2, kSpeechPauses}));
  const auto sent = LengthOf(answer);
  Wait(300ms);
  EXPECT_EQ(Output(Run(Audio({kPause}))->front()), "2");
  EXPECT_EQ(LengthOf(answer), sent);
  EXPECT_EQ(Field(answer->back(), "event"), "interrupted");
}

TEST_F(SpeakingTest, AMicrophoneThatFallsSilentHoldsNoAnswerForever) {
  const Responses answer = Run(Audio({1, kPause}, kStart));
  Run(Audio({kSpeechBegins}));
  Wait(3s);
  EXPECT_EQ(Field(answer->back(), "event"), "done");
}

TEST_F(SpeakingTest, SoundWaitsForAClientThatIsBehind) {
  carrier->set_unsent_bytes(1 << 20);
  const Responses answer = Run(With(Audio({1, kPause}, kStart), "interrupt_words", "0"));
  Wait(2s);
  EXPECT_EQ(LengthOf(answer), 0ms);
  carrier->set_unsent_bytes(0);
  Wait(20ms);
  EXPECT_EQ(SpokenIn(answer), AnswerOf(answer));
}

TEST_F(SpeakingTest, AClientThatWantsNoSoundCostsNone) {
  EXPECT_EQ(Field(Run(With(Audio({1, kPause}, kStart), "speak", false))->back(), "event"), "done");
  EXPECT_TRUE(Run(Chunk(1U, kStart, {1, kPause}, carrier))->front().status.ok());
  EXPECT_EQ(voice->synthesized, "");
}

TEST_F(SpeakingTest, AFaultOfTheVoiceEndsOnlyThatAnswer) {
  EXPECT_THAT(Run(With(Audio({1}, kStart), "speaker", "Zed"))->back().status,
              Fails(Code::kInvalidArgument, "speaker"));
  voice->fails = true;
  EXPECT_THAT(Run(Audio({1, kPause}, kStart))->back().status, Fails(Code::kInternal, "broke"));
  voice->fails = false;
  const Responses answer = Run(Audio({2, kPause}));
  Wait(2s);
  EXPECT_EQ(SpokenIn(answer), AnswerAsText({{"user", "2"}}));
}

// Whatever comes when, each request ends once, and each answer follows from what was played.
TEST_F(SpeakingTest, RandomConversations) {
  const std::vector<std::vector<float>> chunks = {
      {},          {1},      {kSpeechBegins, 2, 3}, {kSpeechPauses},    {kHum},
      {kTakeBack}, {kPause}, {4, kPause},           {kPause, kSilence}, {kSilence}};
  std::map<std::string, int> endings;
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::vector<Responses> all = {h.Send(Audio({}, kStart))};
    for (int step = 0; step < 25; ++step) {
      Request request = Audio(chunks[random.Int(0, 9)]);
      if (random.Int(0, 14) == 0) request = With(request, "op", "cancel");
      all.push_back(h.Send(request));
      for (int tasks = random.Int(0, 12); tasks > 0; --tasks) h.executor.RunOne();
      if (random.Flip()) Wait(10ms * random.Int(0, 90));
    }
    all.push_back(h.Send(Audio({}, kEnd)));
    Wait(4s);
    ASSERT_EQ(h.table->open_sequences(), 0);

    std::vector<Message> messages;
    for (const Responses& responses : all) {
      ASSERT_EQ(std::ranges::count(*responses, true, &Response::final), 1);
      const std::string ending = Field(responses->back(), "event");
      const std::string played = Field(responses->back(), "text");
      if (ending == "partial" || played.empty()) continue;
      ++endings[ending];
      messages.push_back({"user", Output(responses->front())});
      const std::string whole = AnswerAsText(messages);
      EXPECT_EQ(played, ending == "done" ? whole : whole.substr(0, played.size()));
      EXPECT_THAT(SpokenIn(responses), testing::StartsWith(played));
      messages.push_back({"assistant", played});
    }
  }
  EXPECT_GT(endings["done"], 10);
  EXPECT_GT(endings["interrupted"], 10);
}

}  // namespace
}  // namespace parley::test
