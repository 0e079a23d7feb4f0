#include "serving/models/speech/file_queue.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "serving/harness.h"

namespace parley::test {
namespace {

using serving::FileQueue;
using testing::ElementsAre;
using testing::Key;

class FileQueueTest : public testing::Test {
 protected:
  void Wait(const int& number, size_t bytes) {
    files_->Wait(&number, bytes,
                 [this, number](FileQueue::Turn turn) { turns_[number] = std::move(turn); });
  }

  FakeClock clock_;
  MemoryBudget budget_{{[] { return 0; }, [] {}}, clock_};
  const std::shared_ptr<FileQueue> files_ = std::make_shared<FileQueue>(budget_, 100);
  std::map<int, FileQueue::Turn> turns_;
};

TEST_F(FileQueueTest, RecordingsRunInOrderAndLeaveHalfOfTheRoom) {
  budget_.SetLimit(100);
  const std::vector numbers = {0, 1, 2, 3};
  for (const int& number : numbers) Wait(number, number == 3 ? 1 : 20);
  EXPECT_THAT(turns_, ElementsAre(Key(0), Key(1)));
  EXPECT_EQ(budget_.Room(), 60);
  EXPECT_EQ(files_->TryEnter(1), nullptr);
  std::exchange(turns_[0], nullptr);
  EXPECT_THAT(turns_, ElementsAre(Key(0), Key(1), Key(2), Key(3)));
  turns_.clear();
  EXPECT_EQ(budget_.Room(), 100);
}

// With no room, recordings run one by one.
struct ShortOfMemory : FileQueueTest {
  ShortOfMemory() {
    budget_.SetLimit(1);
    h.model = h.Load(serving::SpeechSpec("fake"), {.files = files_});
  }

  Harness h;
};

TEST_F(ShortOfMemory, RecordingsWaitAndComeOutWhole) {
  FileQueue::Turn other = files_->TryEnter(1);
  const auto samples = h.Send(Chunk({}, 0, {1, 2}));
  const auto bytes =
      h.SendTyped({.body = serving::Recognition{.audio = std::string("\3\0\4\0", 4)}});
  h.executor.RunAll();
  EXPECT_TRUE(h.engine.streams.empty());
  EXPECT_EQ(Output(h.Ask(Chunk(1U, kStart, {5}))), "5");
  other = nullptr;
  h.executor.RunAll();
  EXPECT_EQ(Output(samples->at(0)), "1 2");
  EXPECT_EQ(std::get<Transcript>(bytes->at(0).event).words.size(), 2);
}

TEST_F(ShortOfMemory, ARecordingWhoseClientLeavesStopsWaiting) {
  const FileQueue::Turn other = files_->TryEnter(1);
  const auto carrier = std::make_shared<serving::Carrier>();
  const auto responses = h.Send(Chunk({}, 0, {1, 2}, carrier));
  h.executor.RunAll();
  h.table->Lose(*carrier);
  h.executor.RunAll();
  EXPECT_TRUE(absl::IsCancelled(responses->at(0).status));
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST_F(ShortOfMemory, TheDiskHasALimitToo) {
  const FileQueue::Turn other = files_->TryEnter(1);
  EXPECT_TRUE(absl::IsUnavailable(h.Ask(Chunk({}, 0, std::vector<float>(26))).status));
}

}  // namespace
}  // namespace parley::test
