#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "serving/models/onnx/embedding_model.h"
#include "serving/sequence_table.h"

namespace parley::serving {
namespace {

using namespace std::chrono_literals;

// Two workers whose tasks run on the test's thread, and a clock that ticks when it is read.
class Rig final : public Executor, public Clock {
 public:
  // Without its file, the encoder cannot be native.
  explicit Rig(bool native) {
    const char* variable = std::getenv("PARLEY_TEST_ENCODER");
    const std::filesystem::path folder = variable == nullptr ? "" : variable;
    const auto file = folder / "onnx/model.onnx";
    auto encoder = embedding::SentenceEncoder::Load(onnx::Session::Open(file).value(),
                                                    native ? file : "", {&folder, 1})
                       .value();
    EXPECT_EQ(encoder.native(), native);
    const OnnxBackendOptions options{
        {.limits = {.max_requests = 3}, .executor = this, .clock = this}, [this] { return live; }};
    model = MakeEmbeddingModel(
        MakeBatchedModel({.name = "m", .has_sequences = false}, {}, {}, options.batched),
        std::move(encoder), options);
  }

  void Post(WorkClass work_class, Executor::Task task) override {
    tasks.emplace(work_class, std::move(task));
  }
  int concurrency() const override { return 2; }
  int spare() const override { return -1; }

  Time Now() const override {
    most_waiting = std::max(most_waiting, tasks.size());
    return now += 1ms;
  }
  Timer RunAt(Time, Clock::Task) override { return {}; }
  void Cancel(Timer) override {}

  void Ask(size_t texts, size_t bytes, std::shared_ptr<Carrier> carrier = nullptr) {
    Embedding embedding{.inputs = std::vector<Embedding::Input>(texts, "a short text")};
    model->NewSequence()->Run(
        {.carrier = std::move(carrier), .bytes = bytes, .body = std::move(embedding)},
        [this, texts](const Response& response) {
          answers.emplace_back(texts, response.status.code());
        });
  }

  // Gives the number of tasks that ran.
  int Run(int most = 10'000) {
    int count = 0;
    for (; count < most && !tasks.empty(); ++count)
      std::move(tasks.extract(tasks.begin()).mapped())();
    return count;
  }

  Statistics::Totals totals() const { return model->statistics().Read(); }

  std::multimap<WorkClass, Executor::Task> tasks;
  mutable size_t most_waiting = 0;
  mutable Time now;
  bool live = false;
  ModelHandle model;
  std::vector<std::pair<size_t, absl::StatusCode>> answers;  // each with its number of texts
};

using enum absl::StatusCode;
using Answers = decltype(Rig::answers);
constexpr size_t kLarge = 1 << 20;

class EitherEncoder : public testing::TestWithParam<bool> {
 protected:
  Rig rig{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Native, EitherEncoder, testing::Bool());

TEST_P(EitherEncoder, ShortRequestsPassLongOnes) {
  rig.Ask(200, kLarge);
  rig.Ask(2, kLarge);
  rig.Run(3);
  rig.Ask(1, 10);
  rig.Run();
  EXPECT_EQ(rig.answers, (Answers{{1, kOk}, {2, kOk}, {200, kOk}}));
}

TEST_P(EitherEncoder, RequestsShareABatch) {
  rig.Ask(1, 10);
  rig.Run();
  for (int i = 0; i < 3; ++i) rig.Ask(1, 10);
  rig.Run();
  EXPECT_EQ(rig.totals().batches[1].infer.count, 1);
  EXPECT_EQ(rig.totals().batches[3].infer.count, 1);
  EXPECT_EQ(rig.answers, Answers(4, {1, kOk}));
}

TEST_P(EitherEncoder, AFullQueueRefusesAndALostClientFreesItsPlace) {
  SequenceTable table({}, rig);
  const auto carrier = std::make_shared<Carrier>();
  rig.Ask(2000, kLarge, carrier);
  for (const size_t texts : {1, 2, 3}) rig.Ask(texts, kLarge);
  rig.Run(12);
  table.Lose(*carrier);
  rig.Run();
  rig.Ask(4, 10);
  rig.Run();
  std::ranges::sort(rig.answers);
  EXPECT_EQ(rig.answers,
            (Answers{{1, kOk}, {2, kOk}, {3, kUnavailable}, {4, kOk}, {2000, kCancelled}}));
}

TEST(NativeEncoder, PausesWithinAText) {
  Rig rig(true);
  rig.Ask(1, 10);
  EXPECT_GT(rig.Run(), 20);
}

TEST(OnnxRuntimeEncoder, LeavesLiveAudioAWorker) {
  Rig rig(false);
  for (const bool live : {true, false}) {
    rig.live = live;
    rig.Ask(40, kLarge);
    rig.Run();
    EXPECT_EQ(rig.most_waiting, live ? 0 : 1);
  }
  EXPECT_EQ(rig.answers, Answers(2, {40, kOk}));
}

}  // namespace
}  // namespace parley::serving
