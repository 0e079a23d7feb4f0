#include "base/memory_budget.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>

#include "support/fake_clock.h"

namespace parley {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMiB = 1 << 20;

class MemoryBudgetTest : public testing::Test {
 protected:
  MemoryBudgetTest() { budget_.SetLimit(100 * kMiB); }

  void Use(size_t mib, size_t freed_mib = 0) {
    held_ = mib * kMiB;
    freed_ = freed_mib * kMiB;
    clock_.Advance(10ms);
  }

  size_t held_ = 0;
  size_t freed_ = 0;  // but not yet given back to the system
  int trims_ = 0;
  Clock::Duration trim_time_{0};
  test::FakeClock clock_;
  MemoryBudget budget_{{[this] { return held_ + freed_; },
                        [this] {
                          freed_ = 0;
                          ++trims_;
                          clock_.Advance(trim_time_);
                        }},
                       clock_};
};

TEST_F(MemoryBudgetTest, CachesGiveWayBeforeWorkIsRefused) {
  Use(70);
  EXPECT_EQ(budget_.CacheRoom(), 5 * kMiB);
  Use(90);
  EXPECT_EQ(budget_.CacheRoom(), 0);
  EXPECT_TRUE(budget_.Admit(10 * kMiB).ok());
  EXPECT_EQ(budget_.QueueBytes(kMiB), kMiB);
  const absl::Status refusal = budget_.Admit(11 * kMiB);
  EXPECT_TRUE(absl::IsUnavailable(refusal));
  EXPECT_THAT(refusal.message(), testing::HasSubstr("90 of 100 MiB (--max-memory-mb)"));
}

TEST_F(MemoryBudgetTest, SmallMessagesPassAtTheLimit) {
  Use(120);
  EXPECT_FALSE(budget_.Admit().ok());
  EXPECT_FALSE(budget_.AdmitMessage(2 * kMiB).ok());
  EXPECT_TRUE(budget_.AdmitMessage(kMiB).ok());
  EXPECT_EQ(budget_.QueueBytes(kMiB), 64 << 10);
}

TEST_F(MemoryBudgetTest, FilesInMemoryCount) {
  Use(50);
  budget_.AddExternal(50 * kMiB);
  EXPECT_FALSE(budget_.Admit().ok());
  budget_.AddExternal(-static_cast<int64_t>(kMiB));
  EXPECT_TRUE(budget_.Admit().ok());
}

TEST_F(MemoryBudgetTest, ClaimsCountBeforeTheirMemoryIsUsed) {
  Use(50);
  {
    MemoryBudget::Claim claim(budget_, 40 * kMiB);
    EXPECT_FALSE(budget_.Admit(11 * kMiB).ok());
    claim.Set(kMiB);
    EXPECT_EQ(budget_.Room(), 49 * kMiB);
  }
  EXPECT_EQ(budget_.Room(), 50 * kMiB);
}

TEST_F(MemoryBudgetTest, FreedMemoryIsGivenBackBeforeARefusal) {
  for (int i = 0; i < 3; ++i) {
    Use(10, 100);
    EXPECT_TRUE(budget_.Admit().ok());
  }
}

TEST_F(MemoryBudgetTest, AFloodOfRefusalsSpendsLittleTimeOnTrims) {
  trim_time_ = 5ms;
  for (int i = 0; i < 100; ++i) {
    Use(110);
    EXPECT_FALSE(budget_.Admit().ok());
  }
  EXPECT_THAT(trims_, testing::AllOf(testing::Ge(5), testing::Le(13)));
}

}  // namespace
}  // namespace parley
