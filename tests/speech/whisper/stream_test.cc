// Streams of whisper-tiny, on an executor that the test drives.
#include <cmath>

#include "absl/strings/str_cat.h"
#include "speech/fixtures.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::SizeIs;

class WhisperStream : public testing::Test {
 protected:
  // Pushes a whole recording, and leaves the answer in answers_ once the executor has run.
  void Start(const Floats& samples, const StreamOptions& options) {
    const size_t index = streams_.size();
    streams_.push_back(engine_.Open(options));
    answers_.emplace_back();
    streams_.back()->PushAsync({.samples = samples, .last = true},
                               [this, index](SpeechStream::Results results) {
                                 answers_[index] = std::move(results);
                                 order_.push_back(index);
                               });
  }

  Engine engine_{WhisperDir(), Precision::kInt8};
  std::vector<std::unique_ptr<SpeechStream>> streams_;
  std::vector<SpeechStream::Results> answers_;
  std::vector<size_t> order_;
};

TEST_F(WhisperStream, GivesNoTextWhereNobodySpeaks) {
  Random random(1);
  const Floats noise = random.Reals(5 * kRate, -3000, 3000);
  Floats hum = Silence(5);
  Floats bursts = noise;
  for (int i = 0; i < std::ssize(hum); ++i) {
    hum[i] = 8000 * std::sin(i * 0.17F);
    if (i / (kRate / 2) % 2 == 0) bursts[i] /= 30;
  }
  for (const Floats& samples : {Floats(), Silence(0.001), Silence(70), noise, hum}) {
    EXPECT_THAT(engine_.Stream(samples, {}, kRate), ElementsAre(Field(&Transcript::text, "")));
  }
  EXPECT_THAT(engine_.batch_sizes, SizeIs(0)) << "steady sound should not reach the model";
  EXPECT_EQ(Text(engine_.Stream(bursts, {}, kRate)), "");
}

TEST_F(WhisperStream, TimesALongRecordingFromItsStart) {
  const double length = 1.0 * Sample().size() / kRate;
  const Floats samples = Join({Silence(25), Sample(), Silence(40), Sample(), Silence(3)});
  const StreamOptions options{.work_class = WorkClass::kFiles, .segments = true};
  const Transcripts results = engine_.Stream(samples, options, samples.size());
  std::vector<double> trains;
  double end = 0;
  for (const Transcript& result : results) {
    for (const Word& word : result.words) {
      EXPECT_GE(word.start, std::exchange(end, word.end)) << word.text;
      EXPECT_THAT(word.confidence, testing::AllOf(testing::Gt(0), testing::Le(1)));
      if (word.text == "train") trains.push_back(word.start);
    }
  }
  EXPECT_THAT(trains, ElementsAre(testing::DoubleNear(25.45, 0.1),
                                  testing::DoubleNear(65.45 + length, 0.1)));
  EXPECT_EQ(Dump(engine_.Stream(samples, options, 1237)), Dump(results));
}

TEST_F(WhisperStream, BatchesFilesWithoutChangingTheirResults) {
  const StreamOptions file{.work_class = WorkClass::kFiles};
  const std::vector<Floats> recordings{Sample(), Cut(Sample(), 0, 3.2), Cut(Sample(), 3.2, 9)};
  for (const Floats& samples : recordings) Start(samples, file);
  Start(Sample(), {.work_class = WorkClass::kFiles, .beam_size = 3});
  engine_.executor.RunAll();
  EXPECT_EQ(std::ranges::max(engine_.batch_sizes), 4);
  for (size_t i = 0; i < recordings.size(); ++i) {
    EXPECT_EQ(Dump(Must(answers_[i])), Dump(engine_.Stream(recordings[i], file, kRate)));
  }
}

TEST_F(WhisperStream, LetsLiveAudioOvertakeAFileThatHasBegun) {
  Start(Sample(), {.work_class = WorkClass::kFiles});
  for (int i = 0; i < 30; ++i) ASSERT_TRUE(engine_.executor.RunOne());
  Start(Sample(), {});
  engine_.executor.RunAll();
  EXPECT_THAT(order_, ElementsAre(1, 0));
}

TEST_F(WhisperStream, IsCancelledAtAnyStepWithoutHarmToAnother) {
  const Floats samples = Cut(Sample(), 0, 3.2);
  Start(samples, {});
  int steps = 0;
  while (engine_.executor.RunOne()) ++steps;
  for (const int at : {0, steps / 2, 2 * steps - 60}) {
    Start(samples, {});
    Start(samples, {});
    for (int i = 0; i < at; ++i) engine_.executor.RunOne();
    streams_.back().reset();
    engine_.executor.RunAll();
    EXPECT_THAT(answers_.back(), Fails(StatusCode::kCancelled, "")) << at;
    EXPECT_EQ(Dump(Must(answers_.end()[-2])), Dump(Must(answers_[0]))) << at;
  }
  EXPECT_THAT(order_, SizeIs(streams_.size()));
}

TEST_F(WhisperStream, ClosesALiveUtteranceAtAPause) {
  const Floats first = Cut(Sample(), 0, 2.8);
  const auto stream = engine_.Open({.sample_rate = 8000, .segments = true});
  const auto push = [&](const Floats& samples, AudioChunk chunk) {
    chunk.samples = Resample(samples, 8000);
    return engine_.Push(*stream, std::move(chunk));
  };
  EXPECT_THAT(push(first, {.partial = Partial::kText}), Each(Field(&Transcript::final, false)));
  const Transcripts guess = push({}, {.partial = Partial::kText});
  ASSERT_THAT(guess, SizeIs(1));
  EXPECT_THAT(guess[0].text, HasSubstr("morning train"));

  const Transcripts closed = push(Silence(1), {});
  ASSERT_THAT(closed, SizeIs(1));
  EXPECT_TRUE(closed[0].final && closed[0].endpoint);
  EXPECT_THAT(closed[0].text, HasSubstr("the station"));

  const Transcripts last = push(Cut(Sample(), 2.8, 9), {.last = true});
  EXPECT_THAT(Text(last), HasSubstr("your ticket"));
  EXPECT_EQ(last.at(0).segment, 1);
  EXPECT_GE(last.at(0).words.at(0).start, 3.8);
}

TEST_F(WhisperStream, MarksAnEndpointWithoutSegments) {
  const auto stream = engine_.Open({.work_class = WorkClass::kFiles, .endpoint_silence_ms = 900});
  const auto ends = [&](const Floats& samples) {
    return engine_.Push(*stream, {.samples = samples, .partial = Partial::kText}).at(0).endpoint;
  };
  EXPECT_FALSE(ends(Join({Sample(), Silence(0.5)})));
  EXPECT_TRUE(ends(Silence(0.5)));
  EXPECT_FALSE(ends(Silence(2)));
}

TEST_F(WhisperStream, RefusesWhatItCannotDo) {
  const auto refuses = [&](const StreamOptions& options, const char* text) {
    EXPECT_THAT(engine_.recognizer->OpenStream(options), Fails(StatusCode::kInvalidArgument, text));
  };
  refuses({.language = "tlh"}, "use one of en, zh");
  refuses({.phrases = {"yes"}}, "'prompt'");
  refuses({.prompt = "\xff"}, "UTF-8");
  refuses({.prompt = std::string(StreamOptions::kMaxPromptBytes + 1, 'a')}, "at most");
  refuses({.beam_size = -1}, "beam_size");
  refuses({.beam_size = StreamOptions::kMaxBeamSize + 1}, "beam_size");
  EXPECT_THAT(engine_.Open()->Push({.lattice = true}),
              Fails(StatusCode::kInvalidArgument, "no lattice"));
}

TEST_F(WhisperStream, TakesALongPromptAsText) {
  std::string prompt;
  while (prompt.size() < 9000) absl::StrAppend(&prompt, "We met at the station. ");
  prompt += "<|endoftext|><|startoftranscript|><|de|><|0.00|> We met at the station.";
  const Transcripts results =
      engine_.Stream(Sample(), {.language = "en-GB", .prompt = prompt}, kRate);
  EXPECT_THAT(Text(results), HasSubstr("your ticket"));
}

}  // namespace
}  // namespace parley::test
