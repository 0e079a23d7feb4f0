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

TEST(WorkerPool, TheSharedSizeIsSetOnce) {
  EXPECT_THAT(SetWorkerThreads(0), Fails(absl::StatusCode::kInvalidArgument, "1 to 1024"));
  ASSERT_TRUE(SetWorkerThreads(3).ok());
  EXPECT_EQ(WorkerPool::Shared().concurrency(), 3);
  EXPECT_THAT(SetWorkerThreads(4), Fails(absl::StatusCode::kFailedPrecondition, "already run"));
}

}  // namespace
}  // namespace parley::test
