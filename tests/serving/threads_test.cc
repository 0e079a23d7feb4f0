// The sequence table and the batcher on real workers and timers, for the thread sanitizer to see.
// What is checked holds however the threads and timers fall.
#include "support/threads.h"

#include <atomic>
#include <latch>

#include "base/worker_pool.h"
#include "serving/batching/batched_model.h"
#include "serving/dispatcher.h"
#include "serving/triton/infer.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using serving::Carrier;
using serving::DataType;
using serving::Tensor;

constexpr int kClients = 4;
constexpr int kRequests = 2000;  // of each

serving::ModelHandle MakeCopier(bool has_sequences, Executor& executor) {
  const auto copy = [](std::span<const Tensor> inputs, std::span<const std::string>) {
    return std::vector<Tensor>{{"OUT", DataType::kInt32, inputs[0].shape, inputs[0].data}};
  };
  return serving::MakeBatchedModel(
      {.name = "copier",
       .max_batch_size = 4,
       .inputs = {{"IN", DataType::kInt32, {1}}},
       .outputs = {{"OUT", DataType::kInt32, {1}}},
       .has_sequences = has_sequences,
       .batching = serving::BatchingPolicy{.preferred_sizes = {3}, .max_delay = 50us}},
      copy, {}, {.idle_limit = 200us, .executor = &executor});
}

class Threads : public testing::TestWithParam<bool> {};

TEST_P(Threads, EachRequestGetsItsOwnAnswerOnce) {
  std::vector<int> answers(size_t{kClients} * kRequests);
  std::atomic<int> copied = 0;
  std::latch unanswered(std::ssize(answers));
  // Timers may still post to it after the test.
  static auto* const pool = new WorkerPool(3);
  const serving::ModelHandle model = MakeCopier(GetParam(), *pool);
  const auto table = std::make_shared<serving::SequenceTable>(
      serving::SequenceLimits{.max_sequences = 6, .max_queued_requests = 8}, Clock::System());
  const serving::Repository models;
  serving::Tracer tracer{{}};
  const serving::Dispatcher dispatcher(models, *table, tracer, Clock::System());

  OnThreads(kClients, [&](int client) {
    Random random(client);
    auto carrier = std::make_shared<Carrier>();
    for (int32_t number = client * kRequests; number < (client + 1) * kRequests; ++number) {
      serving::InferRequest request{
          .sequence_id = static_cast<uint64_t>(random.Int(1, 8)),
          .start = random.Int(0, 2) == 0,
          .end = random.Int(0, 4) == 0,
          .carrier = carrier,
          .inputs = {{"IN", DataType::kInt32, {1, 1}, serving::BytesOf(number)}},
          .timeout = random.Int(0, 9) == 0 ? 20us : 0us};
      std::promise<void> answered;
      const std::future<void> answer = answered.get_future();
      serving::Infer(dispatcher, model, std::move(request),
                     [&, number, answered = std::move(answered)](
                         const serving::InferResponse& response) mutable {
                       if (response.status.ok()) {
                         EXPECT_EQ(response.outputs.at(0).data, serving::BytesOf(number));
                         ++copied;
                       }
                       ++answers[number];
                       answered.set_value();
                       unanswered.count_down();
                     });
      const int next = random.Int(0, 19);
      if (next < 6) answer.wait();
      if (next == 6) table->Lose(*std::exchange(carrier, std::make_shared<Carrier>()));
      if (next == 7) std::exchange(carrier, std::make_shared<Carrier>())->Close();
      EXPECT_LE(table->open_sequences(), 6);
    }
  });
  unanswered.wait();
  EXPECT_THAT(answers, testing::Each(1));
  EXPECT_GT(copied, 0);
  while (table->open_sequences() > 0) std::this_thread::yield();  // until they expire
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutSequences, Threads, testing::Bool());

}  // namespace
}  // namespace parley::test
