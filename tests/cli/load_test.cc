#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <random>
#include <set>

#include "cli/bench/latency_histogram.h"
#include "cli/bench/load_run.h"
#include "cli/bench/load_search.h"
#include "support/fake_clock.h"

namespace parley::cli {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(LatencyHistogram, UseTheNearestRank) {
  LatencyHistogram latencies;
  EXPECT_EQ(latencies.PercentileMs(99), 0);
  for (int i = 200; i >= 1; --i) latencies.Add(i * 1ms);
  EXPECT_EQ(latencies.PercentileMs(50), 100);
  EXPECT_EQ(latencies.PercentileMs(99), 198);
  EXPECT_EQ(latencies.PercentileMs(100), 200);
}

TEST(LatencyHistogram, AreNeverBelowTheSortedValuesAndAtMostAPercentAbove) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (const int count : {1, 2, 99, 101, 5000}) {
    LatencyHistogram latencies;
    std::vector<int64_t> microseconds;
    for (int i = 0; i < count; ++i) {
      microseconds.push_back(random() >> (random() % 28));
      latencies.Add(microseconds.back() * 1us);
    }
    std::ranges::sort(microseconds);
    for (const int percent : {50, 95, 99, 100}) {
      const double exact = microseconds[(count * percent + 99) / 100 - 1] / 1000.0;
      EXPECT_GE(latencies.PercentileMs(percent), exact);
      EXPECT_LE(latencies.PercentileMs(percent), exact * 1.01);
    }
  }
}

TEST(FindMostStreams, ComesWithinFivePercentInFewTrials) {
  constexpr int kLimit = 700;
  for (const int first : {1, 10, 333, 5000}) {
    for (int capacity = 0; capacity < 800; ++capacity) {
      std::set<int> tried;
      const int found = *FindMostStreams(first, kLimit, [&](int streams) {
        EXPECT_TRUE(streams >= 1 && streams <= kLimit && tried.insert(streams).second);
        return streams <= capacity;
      });
      EXPECT_TRUE(found == 0 || tried.contains(found));
      EXPECT_LE(found, capacity);
      EXPECT_GE(found * 1.05, std::min(capacity, kLimit));
      EXPECT_LE(tried.size(), 16U);
    }
  }
}

TEST(FindMostStreams, StopsAtAnError) {
  const absl::Status gone = absl::UnavailableError("gone");
  EXPECT_EQ(FindMostStreams(1, 9, [&](int) -> absl::StatusOr<bool> { return gone; }).status(),
            gone);
}

// A clock whose timers all fire late, as those of an overloaded sender do.
class LateClock final : public Clock {
 public:
  Time Now() const override { return fake.Now(); }
  Timer RunAt(Time time, Task task) override { return fake.RunAt(time + lag, std::move(task)); }
  void Cancel(Timer timer) override { fake.Cancel(timer); }

  test::FakeClock fake;
  Duration lag{0};
};

// Works on one request at a time, in order of arrival.
struct FakeServer {
  struct Call final : LoadStream {
    Call(FakeServer& owner, Handlers given) : server(owner), handlers(std::move(given)) {}

    void Send(const LoadRequest& request) override {
      server.arrivals.insert(server.clock.Now());
      server.open_sequences += int{request.start} - int{request.end};
      server.busy_until = std::max(server.busy_until, server.clock.Now()) +
                          (request.end ? server.final_cost : server.partial_cost);
      server.clock.RunAt(server.busy_until,
                         [reply = handlers.on_response, id = request.id, status = server.status] {
                           reply({.id = id, .status = status, .text = "words"});
                         });
    }

    FakeServer& server;
    Handlers handlers;
  };

  explicit FakeServer(Clock& time) : clock(time) {}

  Clock& clock;
  Clock::Duration partial_cost = 2ms;
  Clock::Duration final_cost = 10ms;
  absl::Status status;
  Clock::Time busy_until;
  std::multiset<Clock::Time> arrivals;
  int open_sequences = 0;
};

struct LoadTest : testing::Test {
  // Ten seconds of a recording that lasts one.
  LoadResult Play(LoadOptions options) {
    options.warmup = 2s;
    options.duration = 10s;
    std::optional<LoadResult> result;
    const auto start_stream = [&](size_t, LoadStream::Handlers handlers) {
      return std::make_unique<FakeServer::Call>(*server, std::move(handlers));
    };
    EXPECT_TRUE(StartLoad(clock, start_stream, {std::make_shared<std::vector<float>>(16000)},
                          options, [&](LoadResult done) { result = std::move(done); })
                    .ok());
    clock.fake.Advance(12200ms + options.timeout + clock.lag);
    return result.value();
  }

  LateClock clock;
  std::shared_ptr<FakeServer> server = std::make_shared<FakeServer>(clock.fake);
};

TEST_F(LoadTest, StaggeredStreamsDoNotWaitForEachOther) {
  const LoadResult result = Play({.streams = 10});
  EXPECT_EQ(result.errors, 0);
  EXPECT_NEAR(result.audio_seconds, 100, 1e-6);
  EXPECT_EQ(result.partial.count(), 400);
  EXPECT_EQ(result.final.count(), 100);
  EXPECT_EQ(result.partial.PercentileMs(100), 2);
  EXPECT_EQ(result.final.PercentileMs(100), 10);
  EXPECT_EQ(result.texts.at(0), "words");
  EXPECT_EQ(server->open_sequences, 0);
}

TEST_F(LoadTest, ASlowServerDoesNotSlowTheSpeaker) {
  server->partial_cost = server->final_cost = 300ms;
  const LoadResult result = Play({});
  EXPECT_EQ(server->arrivals.size(), 60U);
  EXPECT_EQ(*server->arrivals.rbegin(), Clock::Time(12s));
  EXPECT_EQ(result.final.PercentileMs(100), 5700);  // 55 chunks, each 100 ms further behind
}

TEST_F(LoadTest, ALateSenderCountsAsLatency) {
  clock.lag = 150ms;
  const LoadResult result = Play({});
  EXPECT_EQ(result.final.PercentileMs(50), 160);
  EXPECT_EQ(result.send_lag.PercentileMs(50), 150);
}

TEST_F(LoadTest, ASilentServerEndsTheRunEarly) {
  server->partial_cost = 1h;
  const LoadResult result = Play({.timeout = 3s});
  EXPECT_THAT(result.first_error, HasSubstr("--timeout-secs"));
  EXPECT_LT(result.seconds, 3);
  EXPECT_GE(result.final.PercentileMs(100), 2000);
}

TEST_F(LoadTest, AFailedRecordingIsOneErrorAndNoLatency) {
  server->status = absl::UnknownError("full");
  const LoadResult result = Play({});
  EXPECT_EQ(result.errors, 12);
  EXPECT_EQ(result.first_error, "full");
  EXPECT_EQ(result.partial.count() + result.final.count() + result.refusal.count(), 0);
}

TEST_F(LoadTest, AFullServersRefusalsAreTimed) {
  server->status = absl::UnavailableError("full");
  const LoadResult result = Play({});
  EXPECT_EQ(result.refusal.count(), 12);
  EXPECT_EQ(result.refusal.PercentileMs(100), 2);
  EXPECT_EQ(server->arrivals.size(), 2 * 12);  // only starts and ends
}

TEST_F(LoadTest, FlatOutMeasuresTheServersCapacity) {
  server->partial_cost = server->final_cost = 10ms;
  const LoadResult result = Play({.streams = 3, .real_time = false});
  EXPECT_EQ(result.errors, 0);
  EXPECT_NEAR(result.audio_seconds / result.seconds, 20, 0.1);
}

}  // namespace
}  // namespace parley::cli
