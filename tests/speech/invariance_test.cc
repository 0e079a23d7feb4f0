// A stream's results depend on its audio and options alone.
#include <future>

#include "base/worker_pool.h"
#include "speech/fixtures.h"
#include "speech/kaldi/recognizer.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

struct Job {
  Floats samples;
  StreamOptions options;
};

std::vector<Job> Jobs() {
  const Floats paused = Join({Cut(Sample(), 0, 2), Silence(1.5), Cut(Sample(), 5, 8)});
  return {{Cut(Sample(), 0, 4), {.alternatives = 3}},
          {paused, {.segments = true}},
          {Resample(paused, 44100), {.sample_rate = 44100, .segments = true}},
          {Resample(Cut(Sample(), 3, 6), 8000), {.sample_rate = 8000}},
          {Cut(Sample(), 1, 3), {.boost = {{"the nation", 2}}}},
          {Cut(Sample(), 1, 1.1), {}}};
}

// Sends a job in random chunks, with random requests for partial results, and keeps the final ones.
struct Sender {
  Sender(Recognizer& recognizer, const Job& job)
      : stream(Must(recognizer.OpenStream(job.options))), rest(job.samples) {}

  void SendChunk(Random& random) {
    const size_t count = std::min<size_t>(random.Int(0, random.Flip() ? 300 : 12000), rest.size());
    const Floats samples(rest.begin(), rest.begin() + count);
    rest = rest.subspan(count);
    const bool last = rest.empty();
    stream->PushAsync({.samples = samples,
                       .last = last,
                       .partial = static_cast<Partial>(random.Int(0, 2)),
                       .lattice = true},
                      [this, last](const SpeechStream::Results& results) {
                        EXPECT_TRUE(results.ok()) << results.status();
                        for (const Transcript& result : results.value_or(Transcripts())) {
                          if (result.final) finals.push_back(result);
                        }
                        if (last) std::promise(std::move(done)).set_value();
                      });
  }

  std::unique_ptr<SpeechStream> stream;
  std::span<const float> rest;
  Transcripts finals;
  std::promise<void> done;
  std::future<void> ended = done.get_future();
};

struct Case {
  const char* label;
  const char* model;
  Precision precision = Precision::kAuto;
};

class Invariance : public testing::TestWithParam<Case> {};

TEST_P(Invariance, HoldsForAnyChunksBatchesAndThreads) {
  const auto model = Model(GetParam().model, GetParam().precision);
  const std::vector<Job> jobs = Jobs();
  Engine engine(model);
  Transcripts alone;
  for (const Job& job : jobs) {
    std::ranges::move(engine.Stream(job.samples, job.options, SIZE_MAX, {.lattice = true}),
                      std::back_inserter(alone));
  }
  ASSERT_NE(Text(alone), "");

  const auto send_all = [&](Recognizer& recognizer, unsigned seed) {
    Random random(seed);
    std::deque<Sender> senders;
    for (const Job& job : jobs) senders.emplace_back(recognizer, job);
    while (std::ranges::any_of(senders, [](const Sender& s) { return !s.rest.empty(); })) {
      Sender& sender = senders[random.Int(0, senders.size() - 1)];
      if (!sender.rest.empty()) sender.SendChunk(random);
      if (random.Int(0, 5) == 0) engine.executor.RunOne();
    }
    engine.executor.RunAll();
    Transcripts finals;
    for (Sender& sender : senders) {
      sender.ended.wait();
      std::ranges::move(sender.finals, std::back_inserter(finals));
    }
    return Dump(finals);
  };
  EXPECT_EQ(send_all(*engine.recognizer, 1), Dump(alone));
  EXPECT_GE(std::ranges::max(engine.batch_sizes), 3);

  WorkerPool pool(3);
  EXPECT_EQ(send_all(*speech::MakeKaldiRecognizer(model, pool, nullptr), 2), Dump(alone));
}

INSTANTIATE_TEST_SUITE_P(Models, Invariance,
                         testing::Values(Case{"Int8", kReal, Precision::kAuto},
                                         Case{"Fp32", kStatic, Precision::kFp32},
                                         Case{"Lstm", "lstm"}, Case{"Fbank", "fbank"},
                                         Case{"Pitch", "pitch"}),
                         [](const auto& run) { return run.param.label; });

}  // namespace
}  // namespace parley::test
