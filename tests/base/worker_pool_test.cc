#include "base/worker_pool.h"

#include <latch>
#include <string>

#include "support/status.h"

namespace parley::test {
namespace {

TEST(WorkerPool, RunsTheMostUrgentClassFirstAndDrainsOnDestruction) {
  std::string order;
  std::latch all_posted(1);
  {
    WorkerPool pool(1);
    pool.Post(WorkClass::kLiveAudio, [&] { all_posted.wait(); });
    pool.Post(WorkClass::kFiles, [&] { order += 'd'; });
    pool.Post(WorkClass::kInteractive, [&] { order += 'c'; });
    pool.Post(WorkClass::kLiveAudio, [&] { order += 'a'; });
    pool.Post(WorkClass::kLiveAudio, [&] { order += 'b'; });
    all_posted.count_down();
  }
  EXPECT_EQ(order, "abcd");
}

TEST(FairShare, GivesFilesATenthOfEndlessGeneration) {
  using namespace std::chrono_literals;
  FairShare order;
  order.Count(WorkClass::kInteractive, 1h, true, false);
  order.Count(WorkClass::kLiveAudio, 1h, true, true);
  order.Count(WorkClass::kInteractive, 150ms, true, true);
  EXPECT_FALSE(order.files_are_due());
  std::chrono::milliseconds files{0};
  for (std::chrono::milliseconds generation{0}; generation < 100s;) {
    const bool due = order.files_are_due();
    const auto took = due ? 70ms : 2ms;
    (due ? files : generation) += took;
    order.Count(due ? WorkClass::kFiles : WorkClass::kInteractive, took, true, true);
  }
  EXPECT_NEAR(files.count(), 10'000, 70);
}

TEST(WorkerPool, TheSharedSizeIsSetOnce) {
  EXPECT_THAT(SetWorkerThreads(0), Fails(absl::StatusCode::kInvalidArgument, "1 to 1024"));
  ASSERT_TRUE(SetWorkerThreads(3).ok());
  EXPECT_EQ(WorkerPool::Shared().concurrency(), 3);
  EXPECT_THAT(SetWorkerThreads(4), Fails(absl::StatusCode::kFailedPrecondition, "already run"));
}

}  // namespace
}  // namespace parley::test
