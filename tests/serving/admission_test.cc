#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "serving/call_simulator.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using serving::Carrier;
using serving::Headroom;
using serving::StreamCost;
using testing::AllOf;
using testing::Ge;
using testing::Le;
using enum CallSimulator::Fate;

// A worker has time for 200 and for 20 of their streams.
constexpr double kKaldi = 0.005;
constexpr double kWhisper = 0.05;

TEST(Admission, AFreshServerAdmitsOnlyWhatItCanCarryOfABurst) {
  CallSimulator server;
  const auto& kaldi = server.AddModel(kKaldi, kKaldi, false);
  server.Arrive({&kaldi}, 1000);
  EXPECT_LT(server.Run(30), 0.5);
  EXPECT_THAT(server.Count(kAdmitted, kaldi), AllOf(Ge(165), Le(170)));
  EXPECT_EQ(server.Count(kUndecided, kaldi), 0);
}

TEST(Admission, AmongCallsARefusalComesAtOnce) {
  CallSimulator server;
  const auto& kaldi = server.AddModel(kKaldi, kKaldi, false);
  server.Arrive({&kaldi}, 200);
  server.Run(2);
  for (int i = 0; i < 50; ++i) {
    server.Arrive({&kaldi});
    server.Run(0.02);
    EXPECT_EQ(server.Count(kUndecided, kaldi), 0);
  }
}

TEST(Admission, EachModelHasItsOwnCost) {
  CallSimulator server;
  const auto& kaldi = server.AddModel(kKaldi, kKaldi, false);
  const auto& whisper = server.AddModel(kWhisper, kWhisper, true);
  server.Arrive({&kaldi}, 20);
  server.Run(20);
  for (int second = 0; second < 60; ++second) {
    server.Arrive({&whisper});
    EXPECT_LT(server.Run(1), 3);
  }
  EXPECT_THAT(server.Count(kAdmitted, whisper), AllOf(Ge(14), Le(15)));
}

TEST(Admission, AServerThatIsBehindAdmitsNobody) {
  CallSimulator server;
  auto& whisper = server.AddModel(kWhisper, kWhisper, true);
  server.Arrive({&whisper}, 12);
  server.Run(10);
  whisper.cost *= 3;
  ASSERT_GT(server.Run(20), 5);
  for (int second = 0; second < 60; ++second) {
    server.Arrive({&whisper});
    server.Run(1);
  }
  EXPECT_EQ(server.Count(kAdmitted, whisper), 12);
}

TEST(Admission, CallersWhoPauseKeepTheirSeats) {
  for (const bool mutes : {false, true}) {
    CallSimulator server;
    const auto& kaldi = server.AddModel(kKaldi, kKaldi, false);
    server.Arrive({.model = &kaldi, .talk = 20, .pause = 90, .mutes = mutes}, 150);
    server.Run(100);
    server.Arrive({&kaldi}, 200);
    EXPECT_LT(server.Run(30), 0.5);
    EXPECT_THAT(server.Count(kAdmitted, kaldi), AllOf(Ge(165), Le(175)));
  }
}

TEST(Admission, ACalibrationThatWasWrongIsCorrected) {
  for (const double cost : {kKaldi / 2, 2 * kKaldi}) {
    CallSimulator server;
    const auto& kaldi = server.AddModel(kKaldi, cost, false);
    for (int second = 0; second < 100; ++second) {
      server.Arrive({&kaldi}, 5);
      EXPECT_LT(server.Run(1), 0.5);
    }
    EXPECT_THAT(server.Count(kAdmitted, kaldi) * cost, AllOf(Ge(0.7), testing::Lt(1)));
  }
}

TEST(Admission, PartialTextCorrectsTheCostBeforeAnUtteranceCloses) {
  CallSimulator server;
  const auto& kaldi = server.AddModel(2 * kKaldi, kKaldi, false);
  for (int second = 0; second < 15; ++second) {
    server.Arrive({.model = &kaldi, .talk = 60}, 100);
    server.Run(1);
  }
  EXPECT_THAT(server.Count(kAdmitted, kaldi), AllOf(Ge(140), Le(170)));
}

TEST(Admission, RecordingsAtFullSpeedAreNotRefused) {
  for (const double speed : {3., 20., 1000.}) {
    CallSimulator server;
    const auto& whisper = server.AddModel(kWhisper, kWhisper, true);
    server.Arrive({.model = &whisper, .seconds = 12, .speed = speed}, 100);
    server.Run(90);
    EXPECT_EQ(server.Count(kAdmitted, whisper), 100) << speed;
    EXPECT_EQ(server.Open(), 0);
  }
}

TEST(Admission, RecordingsAtFullSpeedDoNotHoldUpCalls) {
  CallSimulator server;
  const auto& kaldi = server.AddModel(kKaldi, kKaldi, false);
  server.Arrive({&kaldi}, 100);
  server.Run(5);
  server.Arrive({.model = &kaldi, .seconds = 120, .speed = 1000}, 50);
  server.Run(2);
  server.Arrive({&kaldi}, 60);
  EXPECT_LT(server.Run(20), 0.5);
  EXPECT_EQ(server.Count(kRefused, kaldi), 0);
}

TEST(Admission, NoLagGrowsWithoutBound) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    CallSimulator server;
    std::array<const CallSimulator::Model*, 3> models{};
    for (auto& model : models) {
      const bool span = random.Flip();
      const double calibrated = span ? random.Real(0.01, 0.1) : random.Real(0.01, 0.03);
      model = &server.AddModel(calibrated, calibrated * random.Real(0.5, 1.1), span);
    }
    int refused = 0;
    for (int round = 0; round < 60; ++round) {
      server.Arrive({.model = models.at(random.Int(0, 2)),
                     .seconds = random.Real(5, 300),
                     .talk = random.Real(1, 8),
                     .pause = random.Flip() ? 0 : random.Real(0, 30),
                     .mutes = random.Flip(),
                     .partials = random.Flip()},
                    random.Int(0, 9) == 0 ? 100 : random.Int(1, 5));
      // Callers who arrive together also end their utterances together.
      ASSERT_LT(server.Run(random.Real(0, 8)), 8) << round;
    }
    for (const auto* model : models) refused += server.Count(kRefused, *model);
    EXPECT_GT(refused, 0);
  }
}

class Seats : public testing::Test {
 protected:
  FakeClock clock_;
  Headroom headroom_{{.max_load = 0.8, .workers = 2}, clock_};
  const std::shared_ptr<StreamCost> whole_ = std::make_shared<StreamCost>(1.5, 2, clock_);
  const std::shared_ptr<Carrier> carrier_ = std::make_shared<Carrier>();
};

TEST_F(Seats, TheOnlyStreamIsAdmittedWhateverItCosts) {
  const auto dear = std::make_shared<StreamCost>(50, 2, clock_);
  const Headroom::SeatId seat = Must(headroom_.Admit(dear, nullptr));
  EXPECT_THAT(headroom_.Admit(dear, nullptr).status(),
              Fails(absl::StatusCode::kUnavailable, "--max-load"));
  headroom_.Leave(seat, false);
  EXPECT_TRUE(headroom_.Admit(dear, nullptr).ok());
}

TEST_F(Seats, SmallChunksCostMore) {
  const auto cheap = std::make_shared<StreamCost>(0.002, 2, clock_);
  for (const auto& [chunk, seats] : {std::pair(0.2, 727), {0.02, 400}}) {
    Headroom headroom(headroom_.options(), clock_);
    int admitted = 0;
    while (headroom.Admit(cheap, nullptr, chunk).ok()) ++admitted;
    EXPECT_NEAR(admitted, seats, 1);
  }
}

TEST_F(Seats, AConnectionKeepsItsSeatBetweenTwoStreams) {
  headroom_.Leave(Must(headroom_.Admit(whole_, carrier_)), true);
  EXPECT_FALSE(headroom_.Admit(whole_, nullptr).ok());
  headroom_.Leave(Must(headroom_.Admit(whole_, carrier_)), true);
  clock_.Advance(2s);
  EXPECT_TRUE(headroom_.Admit(whole_, nullptr).ok());
}

TEST_F(Seats, AStreamWhoseClientHasGoneGivesUpItsSeat) {
  const Headroom::SeatId seat = Must(headroom_.Admit(whole_, carrier_));
  clock_.Advance(1h);
  EXPECT_FALSE(headroom_.Admit(whole_, nullptr).ok());
  carrier_->Close();
  EXPECT_TRUE(headroom_.Admit(whole_, nullptr).ok());
  EXPECT_FALSE(headroom_.Renew(seat, nullptr, 0));
}

TEST(Pace, OnlyAudioFarAheadOfRealTimeYields) {
  serving::Pace pace;
  EXPECT_TRUE(pace.Add(4, 0, false));
  EXPECT_FALSE(pace.Add(2, 0, false));
  for (int second = 1; second <= 20; ++second) EXPECT_TRUE(pace.Add(1, second, false));
  EXPECT_FALSE(pace.Add(6, 20, false));
}

}  // namespace
}  // namespace parley::test
