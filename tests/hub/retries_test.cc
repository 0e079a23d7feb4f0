#include "hub/retries.h"

#include <vector>

#include "support/random.h"
#include "support/status.h"

namespace parley::hub {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;

class RetriesTest : public testing::Test {
 protected:
  const Failure busy_{absl::UnavailableError("busy; use a mirror"), "busy"};
  std::vector<int64_t> waits_;
  std::vector<std::string> steps_;
  const Observer observer_{.on_step = [this](std::string_view step) { steps_.emplace_back(step); },
                           .sleep = [this](seconds time) { waits_.push_back(time.count()); }};
};

TEST_F(RetriesTest, BackOffAsHuggingFaceHubDoesAndStartOverAfterProgress) {
  Retries retries(Retries::kDefault, observer_);
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(retries.WaitAfter(busy_).ok());
  EXPECT_EQ(retries.WaitAfter(busy_), busy_.status);
  EXPECT_EQ(steps_.at(2), "busy; trying again in 4 s (retry 3 of 5)");
  retries.Reset();
  EXPECT_TRUE(retries.WaitAfter(busy_).ok());
  EXPECT_THAT(waits_, ElementsAre(1, 2, 4, 8, 8, 1));
}

TEST_F(RetriesTest, DoNotWaitForALastingFailure) {
  const Failure missing{absl::NotFoundError("missing")};
  EXPECT_EQ(Retries(5, observer_).WaitAfter(missing), missing.status);
  EXPECT_THAT(waits_, ElementsAre());
}

TEST_F(RetriesTest, AreBoundedWhateverTheServerAsks) {
  for (int seed = 0; seed < 200; ++seed) {
    test::Random random(seed);
    const int limit = random.Int(0, Retries::kMax);
    Retries retries(limit, observer_);
    waits_.clear();
    for (int tries = 0;; ++tries) {
      ASSERT_LE(tries, limit) << seed;
      Failure failure = busy_;
      if (random.Int(0, 1) == 1) failure.retry_after = seconds(random.Int(0, 370));
      const absl::Status status = retries.WaitAfter(failure);
      if (!status.ok()) {
        if (tries < limit) {
          EXPECT_GT(failure.retry_after, Retries::kMaxWait) << seed;
          EXPECT_THAT(status.message(), HasSubstr("asks to wait")) << seed;
        }
        break;
      }
      const seconds wait(waits_.at(tries));
      EXPECT_LE(wait, failure.retry_after ? Retries::kMaxWait : Retries::kMaxBackoff) << seed;
      EXPECT_GE(wait, failure.retry_after.value_or(seconds(1))) << seed;
    }
  }
}

}  // namespace
}  // namespace parley::hub
