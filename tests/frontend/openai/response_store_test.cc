#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "frontend/openai/responses/store.h"
#include "support/fake_clock.h"

namespace parley::frontend::openai {
namespace {

using namespace std::chrono_literals;

class Store : public testing::Test {
 protected:
  void Open(const StoreLimits& limits) { store = std::make_shared<ResponseStore>(limits, clock); }

  // Adds an item of that size to the previous response's, if that is still there.
  std::string Put(const std::string& owner, size_t bytes, const std::string& previous = "") {
    StoredResponse response{.id = std::to_string(++serial)};
    if (const auto found = store->Find(owner, previous); found.ok())
      response.items = (*found)->items;
    response.items.push_back(
        std::make_shared<const Item>("item" + response.id, std::string(bytes, 'x')));
    store->Put(owner, std::move(response));
    return std::to_string(serial);
  }
  bool Has(const std::string& owner, const std::string& id) { return store->Find(owner, id).ok(); }

  test::FakeClock clock;
  std::shared_ptr<ResponseStore> store;
  int serial = 0;
};

TEST_F(Store, AConversationIsChargedOnceAndOutlivesItsStart) {
  Open({});
  const std::string first = Put("ann", 100'000);
  const std::string second = Put("ann", 10, first);
  EXPECT_LT(store->bytes(), 102'000);
  ASSERT_TRUE(store->Delete("ann", first).ok());
  EXPECT_GT(store->bytes(), 100'000);
  EXPECT_TRUE(store->FindItem("ann", "item" + first).ok());
  EXPECT_FALSE(store->FindItem("bob", "item" + first).ok());
  EXPECT_FALSE(store->Delete("bob", second).ok());
  ASSERT_TRUE(store->Delete("ann", second).ok());
  EXPECT_EQ(store->bytes(), 0);
}

TEST_F(Store, UnusedResponsesExpireByThemselves) {
  Open({.idle = 10s});
  const std::string used = Put("ann", 10);
  const std::string unused = Put("ann", 10);
  clock.Advance(6s);
  EXPECT_TRUE(Has("ann", used));
  clock.Advance(6s);
  EXPECT_FALSE(Has("ann", unused));
  EXPECT_GT(store->bytes(), 0);
  clock.Advance(4s);
  EXPECT_EQ(store->bytes(), 0);
  EXPECT_EQ(clock.timers(), 0);
}

TEST_F(Store, TheCountEvictsFromWhoeverHasTheMost) {
  Open({.responses = 4});
  const std::string quiet = Put("ann", 100'000);
  std::vector<std::string> ids(10);
  for (std::string& id : ids) id = Put("bob", 10);
  EXPECT_TRUE(Has("ann", quiet));
  for (size_t i = 0; i < ids.size(); ++i) EXPECT_EQ(Has("bob", ids[i]), i >= 7);
}

TEST_F(Store, AConversationMayTakeFreeRoomOrAnEqualShare) {
  Open({.bytes = 100'000});
  EXPECT_TRUE(store->CheckRoom("ann", 90'000).ok());
  Put("bob", 80'000);
  EXPECT_FALSE(store->CheckRoom("ann", 60'000).ok());
  EXPECT_TRUE(store->CheckRoom("ann", 50'000).ok());
  EXPECT_TRUE(store->CheckRoom("bob", 90'000).ok());
}

TEST_F(Store, RandomUseKeepsTheLimitAndAQuietOwnersShare) {
  constexpr size_t kLimit = 200'000;
  Open({.bytes = kLimit});
  const std::string quiet = Put("quiet", kLimit / 5);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats
  std::map<std::string, std::vector<std::string>> ids = {{"a", {""}}, {"b", {""}}, {"c", {""}}};
  for (int step = 0; step < 3000; ++step) {
    const std::string owner(1, static_cast<char>('a' + random() % 3));
    std::vector<std::string>& own = ids[owner];
    const std::string& previous = own[own.size() - 1 - random() % std::min<size_t>(own.size(), 9)];
    const auto found = store->Find(owner, previous);
    if (random() % 5 == 0 || (found.ok() && (*found)->items.size() > 8)) {
      EXPECT_EQ(store->Delete(owner, previous).ok(), found.ok());
      continue;
    }
    own.push_back(Put(owner, random() % 4000, previous));
    ASSERT_TRUE(Has(owner, own.back()));
    ASSERT_LE(store->bytes(), kLimit);
  }
  EXPECT_TRUE(Has("quiet", quiet));
  EXPECT_GT(store->bytes(), kLimit / 2);
  clock.Advance(StoreLimits().idle);
  EXPECT_EQ(store->bytes(), 0);
}

}  // namespace
}  // namespace parley::frontend::openai
