// Taking turns, with answers in text.
#include <cmath>
#include <map>

#include "support/random.h"
#include "voice/rig.h"

namespace parley::test {
namespace {

std::vector<float> LongTurn(int words) {
  std::vector<float> samples(words, 7);
  samples.push_back(kPause);
  return samples;
}

TEST_F(VoiceTest, AnswersEachTurnAsItsTranscriptWouldBeAnswered) {
  std::vector<Message> messages = {{"system", "Be brief."}};
  Run(With(Audio({}, kStart), "system", "Be brief."));
  for (int turn = 0; turn < 3; ++turn) {
    const Responses partial = Run(Audio({1, 2}));
    ASSERT_THAT(Events(partial), ElementsAre("partial"));
    EXPECT_EQ(Output(partial->front()), "1 2");
    const Responses answer = Run(Audio({3, kPause}));
    ASSERT_THAT(Events(answer), ElementsAre("heard", "answer", "done"));
    EXPECT_EQ(Output(answer->front()), "1 2 3");
    EXPECT_THAT(Field(answer->front(), "utterances"), HasSubstr(R"("word":"3")"));
    EXPECT_EQ(Field(answer->back(), "turn"), std::to_string(turn));
    EXPECT_EQ(Field(answer->back(), "text"), AnswerOf(answer));
    EXPECT_EQ(Field(answer->back(), "finish_reason"), "stop");
    messages.push_back({"user", "1 2 3"});
    EXPECT_EQ(AnswerOf(answer), AnswerAsText(messages));
    messages.push_back({"assistant", AnswerOf(answer)});
  }
}

TEST_F(VoiceTest, PrefillsWhileTheUserSpeaksAndRewindsOnARevision) {
  Run(Audio({11, 22}, kStart));
  EXPECT_THAT(LatestPrompt(), HasSubstr("11 22"));
  Run(Audio({kTakeBack, 33}));
  EXPECT_THAT(LatestPrompt(), HasSubstr("11 33"));
  EXPECT_THAT(LatestPrompt(), Not(HasSubstr("22")));
  Run(Audio({}));
  ASSERT_EQ(runtime->jobs.size(), 2);
  const Responses answer = Run(Audio({kPause}));
  EXPECT_EQ(runtime->jobs.at(2), runtime->jobs.at(1));  // so the cache has all of it
  EXPECT_EQ(AnswerOf(answer), AnswerAsText({{"user", "11 33"}}));
}

TEST_F(VoiceTest, ItsPrefillsAndAnswersCountInTheLanguageModelsMetrics) {
  const auto language = [&] { return *chat->statistics().Read().readings.language; };
  Run(Audio({11, 22}, kStart));
  const uint64_t prefilled = language().prompt_tokens;
  EXPECT_GT(prefilled, 0);
  EXPECT_EQ(language().generated_tokens, 0);
  const Response done = Run(Audio({kPause}))->back();
  EXPECT_EQ(language().prompt_tokens - prefilled, std::stoul(Field(done, "prompt_tokens")));
  EXPECT_EQ(language().generated_tokens, std::stoul(Field(done, "output_tokens")));
  const std::vector<uint64_t> first_tokens = language().first_token.counts;
  EXPECT_EQ(std::reduce(first_tokens.begin(), first_tokens.end()), 1);
}

TEST_F(VoiceTest, WordsThatComeDuringAPrefillReplaceOneAnother) {
  Run(Audio({}, kStart));
  for (int i = 0; i < 50; ++i) h.Send(Audio({5}));
  h.executor.RunAll();
  EXPECT_EQ(runtime->jobs.size(), 2);
}

TEST_F(VoiceTest, SpeechInterruptsAnAnswerAndTheHistoryKeepsWhatWasSent) {
  const Responses first = RunUntil(3, Audio({1, kPause}, kStart));
  EXPECT_THAT(Events(RunUntil(1, Audio({2}))), ElementsAre("partial"));
  EXPECT_FALSE(first->back().final);  // one word is not enough
  Run(Audio({3}));
  ASSERT_THAT(Events(first), ElementsAre("heard", "answer", "interrupted"));
  const std::string sent = AnswerOf(first);
  EXPECT_EQ(Field(first->back(), "text"), sent);
  EXPECT_EQ(Encode(sent).size(), 2);
  const Responses second = Run(Audio({kPause}));
  EXPECT_EQ(Field(second->back(), "turn"), "1");
  EXPECT_EQ(AnswerOf(second), AnswerAsText({{"user", "1"}, {"assistant", sent}, {"user", "2 3"}}));
}

TEST_F(VoiceTest, ATurnGoesOnIfNothingOfItsAnswerWasSent) {
  const Responses first = RunUntil(1, Audio({1, kPause}, kStart));
  EXPECT_EQ(Output(Run(Audio({2, 3}))->back()), "1 2 3");
  EXPECT_THAT(Events(first), ElementsAre("heard", "interrupted"));
  const Responses second = Run(Audio({kPause}));
  EXPECT_EQ(Field(second->back(), "turn"), "0");
  EXPECT_EQ(AnswerOf(second), AnswerAsText({{"user", "1 2 3"}}));
}

TEST_F(VoiceTest, WithoutInterruptionsLaterChunksWaitForTheAnswer) {
  const Responses first = h.Send(With(Audio({1, kPause, 2, 3}, kStart), "interrupt_words", "0"));
  const Responses second = Run(Audio({4, kPause}));
  EXPECT_THAT(Events(first), ElementsAre("heard", "answer", "done"));
  EXPECT_EQ(Output(second->front()), "2 3 4");
}

TEST_F(VoiceTest, TheOpCancelEndsAnAnswerAndTheConversationGoesOn) {
  const Responses first = RunUntil(2, Audio({1, kPause}, kStart));
  EXPECT_THAT(Events(Run(With({.sequence_id = 1U}, "op", "cancel"))), ElementsAre("partial"));
  EXPECT_THAT(Events(first), ElementsAre("heard", "answer", "interrupted"));
  EXPECT_EQ(Field(Run(With(Audio({2}), "finalize", true))->back(), "event"), "done");
}

TEST_F(VoiceTest, TheEndWaitsForTheAnswerUnderWay) {
  const Responses answer = RunUntil(2, Audio({1, kPause}, kStart));
  const Responses end = RunUntil(1, Audio({}, kEnd));
  EXPECT_THAT(Events(answer), ElementsAre("heard", "answer", "done"));
  EXPECT_THAT(Events(end), ElementsAre("partial"));
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST_F(VoiceTest, LosingTheCallOfAnAnswerCancelsItAfterChunksOnOtherCalls) {
  const Responses answer = RunUntil(2, Audio({1, kPause}, kStart));
  Request later = Audio({});
  later.carrier = std::make_shared<serving::Carrier>();
  RunUntil(1, std::move(later));
  h.table->Lose(*carrier);
  h.executor.RunAll();
  EXPECT_THAT(answer->back().status, Fails(Code::kCancelled, ""));
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST_F(VoiceTest, ADisconnectOrARestartCancelsTheAnswer) {
  const Responses restarted = RunUntil(2, Audio({1, kPause}, kStart));
  const Responses cut_off = RunUntil(2, Audio({1, kPause}, kStart));
  EXPECT_THAT(restarted->back().status, Fails(Code::kCancelled, ""));
  const int slices = runtime->slices;
  h.table->Lose(*carrier);
  h.executor.RunAll();
  EXPECT_THAT(cut_off->back().status, Fails(Code::kCancelled, ""));
  EXPECT_EQ(runtime->slices, slices);
  EXPECT_EQ(h.table->open_sequences(), 0);
  EXPECT_EQ(h.engine.live_streams, 0);
}

TEST_F(VoiceTest, AConversationIsIdleOnlyAfterItsAnswer) {
  const Responses answer = RunUntil(2, Audio({1, kPause}, kStart));
  h.clock.Advance(10min);
  EXPECT_EQ(h.table->active_sequences(), 1);
  h.executor.RunAll();
  EXPECT_EQ(Field(answer->back(), "event"), "done");
  h.clock.Advance(59s);
  EXPECT_EQ(h.table->open_sequences(), 1);
  h.clock.Advance(1s);
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST_F(VoiceTest, SilenceIsNoTurn) {
  for (const int flags : {kStart, 0, kEnd}) {
    const Responses responses = Run(Audio({kPause}, flags));
    ASSERT_THAT(Events(responses), ElementsAre("partial"));
    EXPECT_EQ(Output(responses->front()), "");
  }
  EXPECT_THAT(runtime->jobs, testing::IsEmpty());
}

TEST_F(VoiceTest, AWholeRecordingIsOneTurnAndAUnaryCallGetsOneResponse) {
  const Responses responses = Run({.inputs = {WavData({1, 2})}, .unary = true});
  EXPECT_FALSE(h.engine.streams.back().segments);
  ASSERT_EQ(responses->size(), 1);
  EXPECT_EQ(Output(responses->front()), "1 2");
  EXPECT_EQ(Output(responses->front(), "text_output"), AnswerAsText({{"user", "1 2"}}));
}

TEST_F(VoiceTest, JoinsPiecesForAClientThatIsBehind) {
  carrier->set_unsent_bytes(1 << 20);
  const Responses responses = Run(Audio({1, kPause}, kStart));
  EXPECT_EQ(responses->size(), 3);
  EXPECT_EQ(AnswerOf(responses), AnswerAsText({{"user", "1"}}));
}

TEST_F(VoiceTest, OldTurnsMakeRoomAndTheSystemPromptStays) {
  Run(With(Audio({123, kPause}, kStart), "system", "Be brief."));
  // The last of these fits only without most of the history.
  for (const int words : {60, 60, 60, 60, 60, 60, 60, 60, 60, 60, 60, 60, 400}) {
    const Responses answer = Run(Audio(LongTurn(words)));
    ASSERT_EQ(Field(answer->back(), "finish_reason"), "stop");
    EXPECT_THAT(LatestPrompt(), HasSubstr("Be brief."));
  }
  EXPECT_THAT(LatestPrompt(), Not(HasSubstr("123")));
  EXPECT_GE(std::stoi(Field(Run(Audio({1, kPause}))->back(), "dropped_turns")), 12);
}

TEST_F(VoiceTest, ATurnThatCannotFitIsAnErrorAndCostsNoHistory) {
  const std::string first = AnswerOf(Run(Audio({1, kPause}, kStart)));
  EXPECT_THAT(Run(Audio(LongTurn(600)))->back().status, Fails(Code::kOutOfRange, "holds 1000"));
  const std::string second = AnswerOf(Run(Audio({2, kPause})));
  EXPECT_EQ(second, AnswerAsText({{"user", "1"}, {"assistant", first}, {"user", "2"}}));
}

TEST_F(VoiceTest, BadParametersAreRefusedBeforeAnyAudioIsHeard) {
  const auto refusal = [&](Request request) { return Run(std::move(request))->back().status; };
  const Request start = Audio({1}, kStart);
  EXPECT_THAT(refusal(With(start, "interrupt_words", "-1")),
              Fails(Code::kInvalidArgument, "interrupt_words"));
  EXPECT_THAT(refusal(With(start, "sample_rate", "x")),
              Fails(Code::kInvalidArgument, "sample_rate"));
  EXPECT_THAT(refusal(With(start, "system", std::string(3000, '1'))),
              Fails(Code::kOutOfRange, "holds 1000"));
  EXPECT_EQ(h.table->open_sequences(), 0);

  Run(WithSampling(start, R"({"max_tokens": 2})"));
  EXPECT_THAT(refusal(With(Audio({2}), "op", "rewind")), Fails(Code::kInvalidArgument, "cancel"));
  const std::map<std::string, std::string> faults = {{"{", "JSON"},
                                                     {R"({"n": 2})", "one answer"},
                                                     {R"({"temperature": -1})", "temperature"},
                                                     {R"({"regex": "("})", "regex"}};
  for (const auto& [json, cause] : faults) {
    EXPECT_THAT(refusal(WithSampling(Audio({2}), json)), Fails(Code::kInvalidArgument, cause));
  }
  EXPECT_FALSE(refusal(WithSampling(Audio({NAN}), "{}")).ok());
  const Responses answer = Run(Audio({kPause}));
  EXPECT_EQ(Output(answer->front()), "1");
  EXPECT_EQ(Field(answer->back(), "output_tokens"), "2");
  EXPECT_EQ(Field(answer->back(), "finish_reason"), "length");
}

TEST_F(VoiceTest, ItsPartsMustBeOfTheRightKindAndOutliveAnUnload) {
  EXPECT_THAT(serving::VoiceModel::Load({"v", "chat", "chat"}, h.models),
              Fails(Code::kFailedPrecondition, "not a speech model"));
  EXPECT_THAT(serving::VoiceModel::Load({"v", "speech", "speech"}, h.models),
              Fails(Code::kFailedPrecondition, "not a language model"));
  Run(Audio({1}, kStart));
  chat = nullptr;
  h.models.Replace("chat", {});
  EXPECT_TRUE(h.models.Sweep());
  EXPECT_EQ(Field(Run(Audio({}, kEnd))->back(), "event"), "done");
  EXPECT_FALSE(h.models.Sweep());
  EXPECT_THAT(Run(Audio({1}, kStart))->back().status.message(), HasSubstr("chat"));
}

// Whatever comes when, each request ends once, and each answer follows from what the client saw.
TEST_F(VoiceTest, RandomConversations) {
  std::map<std::string, int> endings;
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    carrier = std::make_shared<serving::Carrier>();
    std::vector<Responses> all = {h.Send(Audio({}, kStart))};
    for (int step = 0; step < 25; ++step) {
      const std::vector<std::vector<float>> chunks = {
          {}, {}, {1}, {2, 3}, {kTakeBack}, {kPause}, {4, kPause}, {5, kPause, 6}, {NAN}};
      Request request = Audio(chunks[random.Int(0, 8)]);
      if (random.Int(0, 9) == 0) request = With(request, "op", "cancel");
      if (random.Int(0, 9) == 0) request = With(request, "finalize", true);
      all.push_back(h.Send(request));
      for (int tasks = random.Int(0, 12); tasks > 0; --tasks) h.executor.RunOne();
    }
    all.push_back(h.Send(Audio({}, kEnd)));
    if (random.Flip()) h.table->Lose(*carrier);
    h.executor.RunAll();
    EXPECT_EQ(h.table->open_sequences(), 0);
    EXPECT_EQ(h.engine.live_streams, 0);

    std::vector<Message> messages;
    for (const Responses& responses : all) {
      ASSERT_EQ(std::ranges::count(*responses, true, &Response::final), 1);
      ASSERT_TRUE(responses->back().final);
      const std::string sent = AnswerOf(responses);
      if (sent.empty()) continue;
      const std::string ending = Field(responses->back(), "event");
      ++endings[ending];
      EXPECT_EQ(Field(responses->front(), "turn"), std::to_string(messages.size() / 2));
      messages.push_back({"user", Output(responses->front())});
      const std::string whole = AnswerAsText(messages);
      EXPECT_EQ(sent, ending == "done" ? whole : whole.substr(0, sent.size()));
      messages.push_back({"assistant", sent});
    }
  }
  EXPECT_GT(endings["done"], 10);
  EXPECT_GT(endings["interrupted"], 10);
}

TEST_F(VoiceTest, APauseStartsTheAnswerAndOnlyTheEndpointReleasesIt) {
  const Responses paused = Run(Audio({kSpeechBegins, 1, 2, kSpeechPauses}, kStart));
  EXPECT_THAT(Events(paused), ElementsAre("partial"));
  const size_t jobs = runtime->jobs.size();
  const Responses answer = Run(Audio({kPause}));
  EXPECT_THAT(Events(answer), ElementsAre("heard", "answer", "done"));
  EXPECT_EQ(runtime->jobs.size(), jobs);
  EXPECT_EQ(AnswerOf(answer), AnswerAsText({{"user", "1 2"}}));
}

TEST_F(VoiceTest, MoreSpeechDiscardsThePreparedAnswerWithoutATrace) {
  Run(Audio({kSpeechBegins, 1, 2, kSpeechPauses}, kStart));
  const Responses answer = Run(Audio({kSpeechBegins, 3, kPause}));
  EXPECT_EQ(Field(answer->back(), "turn"), "0");
  EXPECT_EQ(AnswerOf(answer), AnswerAsText({{"user", "1 2 3"}}));
}

TEST_F(VoiceTest, NewSettingsDiscardThePreparedAnswer) {
  Run(Audio({kSpeechBegins, 1, kSpeechPauses}, kStart));
  const Responses answer = Run(WithSampling(Audio({kPause}), R"({"max_tokens": 2})"));
  EXPECT_EQ(Field(answer->back(), "output_tokens"), "2");
}

// The fake network expects a line to end only after six tokens.
TEST_F(VoiceTest, WordsThatSeemUnfinishedGetALongerSilence) {
  EXPECT_THAT(Events(Run(Audio({1, kPause, kSilence}, kStart))), ElementsAre("partial"));
  EXPECT_THAT(Events(Run(Audio({kSpeechBegins, 2}))), ElementsAre("partial"));
  EXPECT_THAT(Events(Run(Audio({kPause, kSilence}))), ElementsAre("partial"));
  EXPECT_EQ(Output(Run(Audio({kSilence}))->front()), "1 2");
  EXPECT_THAT(Events(Run(Audio({1, 2, 3, 4, kPause, kSilence}))),
              ElementsAre("heard", "answer", "done"));
}

TEST_F(VoiceTest, AChosenSilenceIsNotExtended) {
  const Request start = With(Audio({1, kPause, kSilence}, kStart), "endpoint_silence_ms", "400");
  EXPECT_THAT(Events(Run(start)), ElementsAre("heard", "answer", "done"));
}

}  // namespace
}  // namespace parley::test
