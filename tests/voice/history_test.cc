#include "voice/history.h"

#include "support/status.h"

namespace parley::test {
namespace {

using testing::ElementsAre;
using voice::History;
using voice::Item;

std::vector<std::string> Texts(const History& history) {
  std::vector<std::string> texts;
  for (const Item& item : history.Prompt()) texts.push_back(item.text());
  return texts;
}

TEST(History, TheClientsWordOnWhatWasPlayedWins) {
  const auto timeline = std::make_shared<voice::Timeline>(
      voice::Timeline{"one two six ten", {{1, 7}, {2, 15}}, /*sent_seconds=*/2});
  History history;
  history.Append({.id = "a", .role = "assistant", .spoken = true}, timeline);
  history.Interrupt("a", 0.6);
  EXPECT_THAT(Texts(history), ElementsAre("one"));
  EXPECT_EQ(Must(history.Truncate("a", 1.6)).text(), "one two six");
  history.Interrupt("a", 0.6);
  EXPECT_THAT(Texts(history), ElementsAre("one two six"));
  EXPECT_EQ(Must(history.Truncate("a", 1.9995)).text(), "one two six ten");
  EXPECT_THAT(history.Truncate("a", 3), Fails(absl::StatusCode::kInvalidArgument, "2000 ms"));
  ASSERT_TRUE(history.Truncate("a", 0).ok());
  EXPECT_THAT(Texts(history), ElementsAre());
}

TEST(History, DropsWholeTurnsButNeitherTheLastNorASystemMessage) {
  const std::vector<Item> items = {{"s", "system", "s"},
                                   {"u1", "user", "u"},
                                   {"call", "assistant", "{}", "f", "c"},
                                   {"result", "tool", "r", "", "c"},
                                   {"u2", "user", "u"},
                                   {"a2", "assistant", "a"},
                                   {"u3", "user", "u"}};
  EXPECT_THAT(voice::OldestTurns(items, 1000), ElementsAre());
  EXPECT_THAT(voice::OldestTurns(items, 170), ElementsAre("u1", "call", "result"));
  EXPECT_THAT(voice::OldestTurns(items, 0), ElementsAre("u1", "call", "result", "u2", "a2"));
}

TEST(History, IsBoundedEvenIfNothingIsEverAnswered) {
  History history;
  for (size_t i = 0; i <= History::kMaxItems; ++i) history.Append({std::to_string(i), "user", "a"});
  EXPECT_THAT(history.Get("0"), Fails(absl::StatusCode::kNotFound, "dropped"));
  EXPECT_TRUE(history.Get("1").ok());
  history.Append({"large", "user", std::string(History::kMaxBytes, 'a')});
  EXPECT_EQ(history.Prompt().size(), 1);
}

}  // namespace
}  // namespace parley::test
