#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "serving/batching/batched_model.h"
#include "serving/harness.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using absl::StatusCode;
using serving::BatchingPolicy;
using serving::DataType;
using Request = serving::InferRequest;
using Response = serving::InferResponse;
using serving::Tensor;
using Batches = std::vector<std::vector<int32_t>>;

constexpr int32_t kPoison = -1;

std::vector<int32_t> ValuesOf(const Tensor& tensor) {
  std::vector<int32_t> values(tensor.data.size() / sizeof(int32_t));
  std::memcpy(values.data(), tensor.data.data(), tensor.data.size());
  return values;
}

// `items` rows of `width` copies of the value.
Request Rows(int32_t value, int items = 1, int width = 1) {
  Tensor input{"IN", DataType::kInt32, {items, width}};
  for (int i = 0; i < items * width; ++i) input.data += serving::BytesOf(value);
  return {.inputs = {input}};
}

Request With(Request request, uint64_t priority, Clock::Duration timeout = {}) {
  request.priority = priority;
  request.timeout = timeout;
  return request;
}

// A model that copies its input, takes a millisecond over it, and fails on kPoison.
struct Copier {
  explicit Copier(std::optional<BatchingPolicy> policy, serving::QueueLimits limits = {}) {
    const auto compute = [this](
                             std::span<const Tensor> inputs,
                             std::span<const std::string>) -> absl::StatusOr<std::vector<Tensor>> {
      batches.push_back(ValuesOf(inputs[0]));
      h.clock.Advance(1ms);
      if (std::ranges::count(batches.back(), kPoison) > 0) return absl::OutOfRangeError("poison");
      return std::vector<Tensor>{{"OUT", DataType::kInt32, inputs[0].shape, inputs[0].data}};
    };
    h.model = serving::MakeBatchedModel(
        {.name = "copier",
         .max_batch_size = 4,
         .inputs = {{"IN", DataType::kInt32, {-1}}},
         .outputs = {{"OUT", DataType::kInt32, {-1}}},
         .has_sequences = false,
         .batching = std::move(policy)},
        compute, {}, {.limits = limits, .executor = &h.executor, .clock = &h.clock});
  }

  void SendEach(std::initializer_list<int32_t> values) const {
    for (const int32_t value : values) h.Send(Rows(value));
  }
  Batches Run() {
    h.executor.RunAll();
    return std::exchange(batches, {});
  }

  Harness h;
  Batches batches;
};

TEST(DynamicBatcher, JoinsWhatWaitsUpToTheMaximum) {
  Copier model(BatchingPolicy{});
  model.SendEach({1, 2});
  const auto three = model.h.Send(Rows(3, 3));
  model.SendEach({4, 5});
  EXPECT_EQ(model.Run(), (Batches{{1, 2}, {3, 3, 3, 4}, {5}}));
  EXPECT_EQ(three->at(0).outputs.at(0).shape, (serving::Shape{3, 1}));

  const auto totals = model.h.model->statistics().Read();
  EXPECT_EQ(totals.success.count, 5);
  EXPECT_EQ(totals.items, 7);
  EXPECT_EQ(totals.queue.time, 4ms);
  EXPECT_EQ(totals.compute.infer.time, 5ms);
  EXPECT_EQ(totals.batches.at(4).infer.time, 1ms);
}

TEST(DynamicBatcher, JoinsNothingWithoutAPolicy) {
  Copier model(std::nullopt);
  model.SendEach({1, 2});
  EXPECT_EQ(model.Run(), (Batches{{1}, {2}}));
}

TEST(DynamicBatcher, WaitsForAPreferredSizeUntilTheDelayIsOver) {
  Copier model(BatchingPolicy{.preferred_sizes = {3}, .max_delay = 10ms});
  model.SendEach({1});
  model.h.clock.Advance(9ms);
  model.SendEach({2});
  EXPECT_EQ(model.Run(), Batches{});
  model.h.clock.Advance(1ms);
  EXPECT_EQ(model.Run(), (Batches{{1, 2}}));

  model.SendEach({3, 4, 5, 6});
  EXPECT_EQ(model.Run(), (Batches{{3, 4, 5}}));
  model.h.clock.Advance(10ms);
  EXPECT_EQ(model.Run(), (Batches{{6}}));
  EXPECT_EQ(model.h.clock.timers(), 0);
}

TEST(DynamicBatcher, PassesOverOtherShapesUnlessOrderIsKept) {
  for (const bool keep : {false, true}) {
    Copier model(BatchingPolicy{.preserve_ordering = keep});
    model.SendEach({1});
    model.h.Send(Rows(2, 1, 2));
    model.SendEach({3});
    EXPECT_EQ(model.Run(), (keep ? Batches{{1}, {2, 2}, {3}} : Batches{{1, 3}, {2, 2}}));
  }
}

TEST(DynamicBatcher, ServesUrgentRequestsFirst) {
  Copier model(BatchingPolicy{.priority_levels = 3, .default_priority = 2});
  for (const int priority : {3, 0, 9, 1}) model.h.Send(With(Rows(priority), priority));
  EXPECT_EQ(model.Run(), (Batches{{1, 0, 9, 3}}));
}

TEST(DynamicBatcher, RefusesWhatTimesOutInTheQueue) {
  for (const bool may_override : {false, true}) {
    Copier model(
        BatchingPolicy{.default_queue = {.timeout = 5s, .allow_timeout_override = may_override}});
    const auto hasty = model.h.Send(With(Rows(1), 0, 1s));
    const auto patient = model.h.Send(With(Rows(2), 0, 9s));
    model.h.clock.Advance(1s);
    EXPECT_EQ(hasty->size(), may_override ? 1 : 0);
    EXPECT_TRUE(patient->empty());
    model.h.clock.Advance(4s);
    EXPECT_THAT(patient->at(0).status, Fails(StatusCode::kUnavailable, "timeout of 5000000 us"));
    EXPECT_EQ(model.Run(), Batches{});
  }
}

TEST(DynamicBatcher, DelaysWhatTimesOutIfTheLevelSaysSo) {
  Copier model(BatchingPolicy{.priority_levels = 2,
                              .default_priority = 1,
                              .queues = {{1, {.timeout = 1s, .delay = true}}}});
  model.SendEach({1});
  model.h.Send(With(Rows(2), 2));
  model.h.clock.Advance(1s);
  model.SendEach({3});
  EXPECT_EQ(model.Run(), (Batches{{3, 1, 2}}));
}

TEST(DynamicBatcher, DropsACancelledRequestAtOnce) {
  Copier model(BatchingPolicy{.max_delay = 1h});
  Request request = Rows(1);
  request.carrier = std::make_shared<serving::Carrier>();
  const auto waiting = model.h.Send(request);
  model.h.table->Lose(*request.carrier);
  EXPECT_EQ(waiting->at(0).status.code(), StatusCode::kCancelled);
  EXPECT_EQ(model.h.Send(request)->at(0).status.code(), StatusCode::kCancelled);
  EXPECT_EQ(model.h.clock.timers(), 0);
}

TEST(DynamicBatcher, HasLimits) {
  const auto third = [](Copier model) {
    model.SendEach({1, 2});
    absl::Status status = model.h.Send(Rows(3, 1, 1000))->at(0).status;
    EXPECT_FALSE(model.Run().empty());
    return status;
  };
  EXPECT_THAT(third(Copier(BatchingPolicy{.default_queue = {.max_size = 2}})),
              Fails(StatusCode::kUnavailable, "max_queue_size is 2"));
  EXPECT_THAT(third(Copier(std::nullopt, {.max_requests = 2})),
              Fails(StatusCode::kUnavailable, "--max-model-queue)"));
  EXPECT_THAT(third(Copier(std::nullopt, {.max_bytes = 4000})),
              Fails(StatusCode::kUnavailable, "--max-model-queue-bytes"));
  EXPECT_THAT(Copier(std::nullopt).h.Send(Rows(1, 5))->at(0).status,
              Fails(StatusCode::kInvalidArgument, "takes 1 to 4"));
}

// Whatever the policy, each request gets one answer: its own rows, or an error that it earned.
void RunRandomRequests(unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Copier model(
      BatchingPolicy{.preferred_sizes = {1 + below(4)},
                     .max_delay = below(3) * 2ms,
                     .priority_levels = 3,
                     .default_priority = 2,
                     .default_queue = {.allow_timeout_override = true, .delay = below(2) == 0}});
  std::vector<std::pair<Request, Harness::Responses>> sent;
  for (int32_t step = 0; step < 300; ++step) {
    Request request = With(Rows(below(10) == 0 ? kPoison : step, 1 + below(3), 1 + below(2)),
                           below(4), below(3) * 3ms);
    request.carrier = std::make_shared<serving::Carrier>();
    sent.emplace_back(request, model.h.Send(request));
    if (below(10) == 0) model.h.table->Lose(*sent[below(step + 1)].first.carrier);
    if (below(2) == 0) model.h.executor.RunOne();
    if (below(4) == 0) model.h.clock.Advance(1ms);
  }
  for (int i = 0; i < 300; ++i) {
    model.h.executor.RunAll();
    model.h.clock.Advance(5ms);
  }
  std::map<StatusCode, int> codes;
  for (const auto& [request, responses] : sent) {
    ASSERT_EQ(responses->size(), 1);
    const Response& response = responses->front();
    const Tensor& input = request.inputs[0];
    ++codes[response.status.code()];
    if (response.status.ok()) {
      EXPECT_EQ(response.outputs.at(0).shape, input.shape);
      EXPECT_EQ(response.outputs.at(0).data, input.data);
    } else if (absl::IsOutOfRange(response.status)) {
      EXPECT_EQ(ValuesOf(input)[0], kPoison);
    } else {
      EXPECT_TRUE(absl::IsCancelled(response.status) ? request.carrier->lost()
                                                     : request.timeout > 0ms)
          << response.status;
    }
  }
  EXPECT_GT(codes[StatusCode::kOk], 50);
  EXPECT_GT(codes[StatusCode::kOutOfRange], 0);
  EXPECT_EQ(model.h.clock.timers(), 0);
}

TEST(DynamicBatcher, AnswersRandomRequestsOnceAndRightly) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    RunRandomRequests(seed);
  }
}

}  // namespace
}  // namespace parley::test
