#include <cmath>
#include <numeric>

#include "speech/fixtures.h"
#include "speech/kaldi/recognizer.h"
#include "support/status.h"

namespace parley::test {
namespace {

using absl::StatusCode;
using speech::kMaxCpuBatch;
using testing::Each;
using testing::ElementsAre;

class Scheduling : public testing::Test {
 protected:
  SpeechStream::Callback Note(int id) {
    return [this, id](const SpeechStream::Results& results) {
      order_.push_back(id);
      codes_.push_back(results.status().code());
    };
  }
  static AudioChunk Speech(double seconds) { return {.samples = Cut(Sample(), 0, seconds)}; }

  Engine engine_{Model(kStatic)};
  std::vector<int> order_;
  std::vector<StatusCode> codes_;
};

TEST_F(Scheduling, TakesTheOldestFirstInFullBatches) {
  std::vector<std::unique_ptr<SpeechStream>> streams(kMaxCpuBatch + 2);
  for (auto& stream : streams) stream = engine_.Open();
  std::vector<int> sent(streams.size());
  std::iota(sent.rbegin(), sent.rend(), 0);
  const speech::NetworkShape& shape = Model(kStatic)->shape();
  for (const int id : sent) streams[id]->PushAsync(Speech(0.01 * (shape.first_end + 2)), Note(id));
  EXPECT_TRUE(order_.empty());
  engine_.executor.RunAll();
  EXPECT_EQ(order_, sent);
  EXPECT_THAT(engine_.batch_sizes, ElementsAre(kMaxCpuBatch, 2));
}

TEST_F(Scheduling, LetsLiveAudioPassAFileThatHasBegun) {
  const auto file = engine_.Open({.work_class = WorkClass::kFiles});
  const auto live = engine_.Open();
  file->PushAsync(Speech(3), Note(0));
  engine_.executor.RunOne();
  live->PushAsync(Speech(5), Note(1));
  engine_.executor.RunAll();
  EXPECT_THAT(order_, ElementsAre(1, 0));
}

TEST_F(Scheduling, DoesNotLetLongChunksHoldUpAShortOne) {
  std::vector<std::unique_ptr<SpeechStream>> streams(kMaxCpuBatch + 1);
  for (int id = 0; auto& stream : streams) {
    stream = engine_.Open();
    stream->PushAsync(Speech(&stream == &streams.back() ? 0.7 : 7), Note(id++));
  }
  engine_.executor.RunOne();
  engine_.executor.RunOne();
  EXPECT_THAT(order_, ElementsAre(kMaxCpuBatch));
  streams.clear();
  engine_.executor.RunAll();
}

// After each number of tasks in turn, so that the end comes in every stage of a chunk.
TEST_F(Scheduling, AnswersEachChunkOnceWheneverTheStreamIsCancelledOrDestroyed) {
  for (const bool destroy : {false, true}) {
    for (int tasks = 0, answered = 0; answered < 3; ++tasks) {
      order_.clear();
      codes_.clear();
      auto stream = engine_.Open();
      stream->PushAsync({.samples = Speech(1.2).samples, .finalize = true}, Note(0));
      stream->PushAsync(Speech(0.1), Note(1));
      stream->PushAsync({.last = true}, Note(2));
      for (int i = 0; i < tasks; ++i) engine_.executor.RunOne();
      answered = static_cast<int>(order_.size());
      destroy ? stream.reset() : stream->Cancel();
      engine_.batch_sizes.clear();
      engine_.executor.RunAll();

      ASSERT_THAT(order_, ElementsAre(0, 1, 2));
      for (int i = 0; i < 3; ++i) {
        EXPECT_EQ(codes_[i], i < answered ? StatusCode::kOk : StatusCode::kCancelled);
      }
      EXPECT_TRUE(engine_.batch_sizes.empty());
    }
  }
}

TEST_F(Scheduling, LetsACallbackDestroyItsStreamAndTheRecognizer) {
  for (const bool finalize : {false, true}) {
    codes_.clear();
    Engine engine(Model(kStatic));
    auto stream = engine.Open();
    stream->PushAsync({.samples = Speech(1).samples, .finalize = finalize}, [&](const auto&) {
      stream.reset();
      engine.recognizer.reset();
    });
    stream->PushAsync(Speech(1), Note(1));
    engine.executor.RunAll();
    EXPECT_THAT(codes_, ElementsAre(StatusCode::kCancelled));
  }
  auto refused = engine_.Open();
  refused->PushAsync({.samples = {NAN}}, [&](const auto&) { refused.reset(); });
  EXPECT_EQ(refused, nullptr);
}

TEST_F(Scheduling, LetsACallbackPushTheNextChunk) {
  const auto stream = engine_.Open();
  stream->PushAsync(Speech(1), [&](const auto&) { stream->PushAsync({.last = true}, Note(1)); });
  engine_.executor.RunAll();
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kOk));
}

TEST_F(Scheduling, KeepsTheModelAsLongAsAStreamAndNoLonger) {
  auto model = Must(speech::KaldiModel::Load(Model("fbank")->spec, TestOptions()));
  const std::weak_ptr<const speech::KaldiModel> watch = model;
  Engine engine(std::move(model));
  auto stream = engine.Open({.boost = {{"train", 1}}});
  engine.recognizer.reset();
  EXPECT_EQ(engine.Push(*stream, {.samples = Speech(1).samples, .finalize = true}).size(), 1);
  stream->PushAsync(Speech(1), Note(0));
  stream.reset();
  engine.executor.RunAll();
  EXPECT_TRUE(watch.expired());
}

TEST_F(Scheduling, RefusesAtOnceAfterTheLastChunkAndAfterCancel) {
  const auto stream = engine_.Open();
  stream->PushAsync({.last = true}, Note(0));
  stream->PushAsync({}, Note(1));
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kFailedPrecondition));
  engine_.executor.RunAll();
  const auto cancelled = engine_.Open();
  cancelled->Cancel();
  cancelled->PushAsync({}, Note(2));
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kFailedPrecondition, StatusCode::kOk,
                                  StatusCode::kCancelled));
}

TEST_F(Scheduling, PushesBackWhenFullAndThenGivesTheWholeResult) {
  const auto stream = engine_.Open();
  const Floats& samples = Sample();
  auto next = samples.begin();
  for (size_t i = 0; i < SpeechStream::kMaxWaitingChunks; ++i, next += 50) {
    stream->PushAsync({.samples = {next, next + 50}}, Note(0));
  }
  const AudioChunk rest{.samples = {next, samples.end()}, .last = true};
  EXPECT_THAT(stream->Push(rest), Fails(StatusCode::kResourceExhausted, "1024 chunks"));
  engine_.executor.RunAll();
  EXPECT_EQ(codes_.size(), SpeechStream::kMaxWaitingChunks);
  EXPECT_THAT(codes_, Each(StatusCode::kOk));
  EXPECT_THAT(Text(engine_.Push(*stream, rest)), testing::MatchesRegex(SamplePattern()));
}

TEST_F(Scheduling, RefusesBadSamplesAndLeavesTheStreamAsItWas) {
  const auto stream = engine_.Open();
  stream->PushAsync(Speech(2), Note(0));
  for (const auto& [value, name] :
       {std::pair{NAN, "NaN"}, {-NAN, "NaN"}, {-INFINITY, "infinite"}, {3e38F, "huge"}}) {
    for (const int place : {0, 15, 16, 34}) {
      Floats samples(35);
      samples[place] = value;
      EXPECT_THAT(stream->Push({.samples = samples, .last = true}),
                  Fails(StatusCode::kInvalidArgument, name));
    }
  }
  EXPECT_EQ(Dump(engine_.Push(*stream, {.samples = Cut(Sample(), 2, 4), .last = true})),
            Dump(engine_.Stream(Speech(4).samples, {}, SIZE_MAX)));
}

TEST_F(Scheduling, TheLoudestSamplesAllowedHarmNoOtherStream) {
  const auto loud = engine_.Open();
  Floats square(3 * kRate, 1e10F);
  for (size_t i = 0; i < square.size(); i += 2) square[i] *= -1;
  loud->PushAsync({.samples = square, .last = true}, Note(0));
  const Transcript beside = engine_.Hear(Speech(3).samples);
  EXPECT_EQ(engine_.batch_sizes.front(), 2);
  EXPECT_THAT(codes_, ElementsAre(StatusCode::kOk));
  EXPECT_EQ(Dump({beside}), Dump({engine_.Hear(Speech(3).samples)}));
}

TEST_F(Scheduling, NamesAStreamOptionOutOfRange) {
  const auto refuses = [&](const StreamOptions& options, const char* text) {
    EXPECT_THAT(engine_.recognizer->OpenStream(options), Fails(StatusCode::kInvalidArgument, text));
  };
  refuses({.sample_rate = -5}, "-5 Hz");
  refuses({.endpoint_silence_ms = 0}, "'endpoint_silence_ms' is 0");
  refuses({.alternatives = -1}, "'alternatives' is -1");
  refuses({.alternatives = StreamOptions::kMaxAlternatives + 1}, "use 0 to 100");
}

}  // namespace
}  // namespace parley::test
