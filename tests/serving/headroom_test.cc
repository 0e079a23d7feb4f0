#include "serving/models/speech/headroom.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "support/fake_clock.h"
#include "support/status.h"

namespace parley::serving {
namespace {

using namespace std::chrono_literals;
using Streams = std::vector<std::unique_ptr<Headroom::Stream>>;
using test::Must;
using testing::AllOf;
using testing::Ge;
using testing::Le;

class HeadroomTest : public testing::Test {
 protected:
  // Each stream sends 0.2 s of audio, `chunks` times, at `speed` times real time.
  void Play(const Streams& streams, int chunks, int speed = 1) {
    for (int i = 0; i < chunks; ++i) {
      for (const auto& stream : streams) {
        // As an engine does, it decodes the first chunk together with the second.
        if (stream->Take(0.2, 0) && i > 0) work_ += (i == 1 ? 2 : 1) * cost_ / 5;
        stream->Done();
      }
      clock_.Advance(200ms / speed);
    }
  }

  // Those of `count` that are admitted.
  Streams Open(int count) {
    Streams streams;
    for (int i = 0; i < count; ++i) {
      auto stream = headroom_->Admit();
      if (stream.ok()) streams.push_back(*std::move(stream));
    }
    return streams;
  }

  test::FakeClock clock_;
  Clock::Duration work_{0};
  Clock::Duration cost_ = 20ms;  // of a second of audio, so that the two workers have room for 80
  std::shared_ptr<Headroom> headroom_ = std::make_shared<Headroom>(
      Headroom::Options{.max_load = 0.8, .workers = 2, .live_work = [this] { return work_; }},
      clock_);
};

TEST_F(HeadroomTest, ABurstIsAdmittedUpToTheMeasuredCapacity) {
  Play(Open(10), 50);
  Streams streams = Open(240);
  EXPECT_THAT(streams.size(), AllOf(Ge(76), Le(80)));
  Play(streams, 50);
  const Streams rest = Open(240);
  EXPECT_LE(streams.size() + rest.size(), 80);
  const absl::Status refusal = headroom_->Admit().status();
  EXPECT_TRUE(absl::IsUnavailable(refusal));
  EXPECT_THAT(refusal.message(), testing::HasSubstr("--max-load"));
  streams.pop_back();
  EXPECT_TRUE(headroom_->Admit().ok());
}

TEST_F(HeadroomTest, TheCapacityFollowsTheCost) {
  const Streams streams = Open(30);
  Play(streams, 50);
  EXPECT_GT(Open(100).size(), 40);
  cost_ = 60ms;
  Play(streams, 150);
  EXPECT_TRUE(Open(1).empty());
}

TEST_F(HeadroomTest, TheOnlyStreamIsAdmittedWhateverItCosts) {
  cost_ = 5s;
  Play(Open(1), 100);
  EXPECT_EQ(Open(2).size(), 1);
}

TEST_F(HeadroomTest, SilentStreamsTakeNoRoom) {
  const Streams streams = Open(90);
  Play(streams, 20);
  EXPECT_TRUE(Open(1).empty());
  clock_.Advance(2s);
  EXPECT_GT(Open(100).size(), 70);
}

TEST_F(HeadroomTest, BatchJobsAreNotRefused) {
  for (const int speed : {2, 100, 3}) {
    const Streams streams = Open(300);
    EXPECT_EQ(streams.size(), 300);
    Play(streams, 40, speed);
  }
}

TEST_F(HeadroomTest, OnlyAudioFarAheadOfRealTimeYields) {
  const auto stream = Must(headroom_->Admit());
  EXPECT_TRUE(stream->Take(4, 0));
  EXPECT_FALSE(stream->Take(2, 0));
  // A backlog in the server is not the client's doing.
  clock_.Advance(20s);
  for (int waited = 19; waited >= 0; --waited) EXPECT_TRUE(stream->Take(1, waited));
  EXPECT_FALSE(stream->Take(6, 0));
}

}  // namespace
}  // namespace parley::serving
