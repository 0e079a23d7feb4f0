#include "frontend/common/refusals.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "support/fake_clock.h"

namespace parley::frontend {
namespace {

using testing::HasSubstr;

class RefusalLog : public testing::Test {
 protected:
  void Refuse(std::string_view address, std::string_view code = "404") {
    refusals->Add({.protocol = "http", .code = code, .address = address, .request = "GET /x"});
  }

  template <typename Work>
  static std::string LogOf(Work work) {
    testing::internal::CaptureStderr();
    work();
    return testing::internal::GetCapturedStderr();
  }

  ApiKeys keys;
  test::FakeClock clock;
  std::shared_ptr<Refusals> refusals = std::make_shared<Refusals>(keys, clock);
};

TEST_F(RefusalLog, OneClientsFloodHidesNoOtherAndIsSummedUp) {
  const std::string log = LogOf([&] {
    for (int i = 0; i < 1000; ++i) Refuse("192.0.2.1");
    Refuse("192.0.2.2");
    Refuse("192.0.2.1", "401");
  });
  EXPECT_EQ(std::ranges::count(log, '\n'), Refusals::kMaxLikeLines + 2);
  EXPECT_THAT(log, HasSubstr("refused http 404 from 192.0.2.2: \"GET /x\""));
  EXPECT_THAT(
      LogOf([&] { clock.Advance(Refusals::kWindow); }),
      HasSubstr("22 of the last minute's 1002 refusals; 1000 were http 404 from 192.0.2.1"));
  EXPECT_THAT(LogOf([&] { Refuse("192.0.2.1"); }), HasSubstr("refused http 404"));
  EXPECT_EQ(LogOf([&] { clock.Advance(Refusals::kWindow); }), "");
}

TEST_F(RefusalLog, AnyFloodIsCountedWholeAndLoggedWithinTheLimit) {
  constexpr int kWindows = 5;
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): repeatable
  uint64_t sent = 0;
  const std::string log = LogOf([&] {
    for (int second = 0; second < 60 * kWindows; ++second) {
      for (int left = random() % 200; left > 0; --left, ++sent) {
        Refuse(absl::StrCat("2001:db8::", random() % (1 + second)));
      }
      clock.Advance(std::chrono::seconds(1));
      ASSERT_LE(clock.timers(), 1);
    }
  });
  EXPECT_LE(std::ranges::count(log, '\n'), kWindows * (Refusals::kMaxLines + 1));
  EXPECT_GE(std::ranges::count(log, '\n'), (kWindows - 1) * Refusals::kMaxLines);
  EXPECT_EQ(refusals->counts().size(), 2);
  EXPECT_EQ(refusals->counts().at({"http", "404", ""}), sent);
}

}  // namespace
}  // namespace parley::frontend
