// The responses that clients may retrieve or continue. They live in memory only.
#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/clock.h"

namespace parley::frontend::openai {

// A message, a call, a call's output or reasoning, as the API returns it.
struct Item {
  std::string id;
  std::string json;
};
using ItemPtr = std::shared_ptr<const Item>;

struct StoredResponse {
  std::string id;
  std::string json;
  // The whole conversation, so that it can go on when the earlier responses are gone. They share
  // their items.
  std::vector<ItemPtr> items;
  size_t inputs = 0;  // how many of those came before the response's own output
};

struct StoreLimits {
  size_t bytes = size_t{256} << 20;  // 0 stores nothing
  size_t responses = 100'000;
  Clock::Duration idle = std::chrono::hours(24);
};

// An owner sees only its own responses. At a limit, the owner that holds the most loses the one
// that it used longest ago, so nobody loses any while within an equal share.
//
// Thread-safe. It must be owned by a shared_ptr. A call takes time in proportion to the
// conversation, so it belongs on a worker.
class ResponseStore : public std::enable_shared_from_this<ResponseStore> {
 public:
  ResponseStore(const StoreLimits& limits, Clock& clock) : limits_(limits), clock_(clock) {}

  bool enabled() const { return limits_.bytes > 0; }
  size_t bytes() const;

  // Refuses a conversation that could be kept only at the cost of other owners' shares.
  absl::Status CheckRoom(const std::string& owner, size_t bytes) const;
  void Put(const std::string& owner, StoredResponse response);

  // These give NOT_FOUND alike for what never was, what is gone, and what is another owner's.
  absl::StatusOr<std::shared_ptr<const StoredResponse>> Find(const std::string& owner,
                                                             std::string_view id);
  absl::StatusOr<ItemPtr> FindItem(const std::string& owner, std::string_view id) const;
  absl::Status Delete(const std::string& owner, std::string_view id);

 private:
  struct Entry {
    std::shared_ptr<const StoredResponse> response;
    Clock::Time used;
  };
  using Entries = std::list<Entry>;
  struct Account {
    Entries entries;  // the least recently used first
    absl::flat_hash_map<std::string_view, Entries::iterator> by_id;
    absl::flat_hash_map<const Item*, size_t> holders;  // an item is charged once
    absl::flat_hash_map<std::string_view, ItemPtr> items;
    size_t bytes = 0;
  };
  using Accounts = std::map<std::string, Account>;

  absl::Status NotFound(std::string_view what, std::string_view id) const;
  void Expire();

  // These need mutex_.
  // Also removes an account that this leaves empty, and then returns false.
  bool Remove(Accounts::iterator account, Entries::iterator entry);
  void MakeRoom(const std::string& newcomer);
  void ExpireAt(Clock::Time time);

  const StoreLimits limits_;
  Clock& clock_;

  mutable std::mutex mutex_;  // guards what follows
  Accounts accounts_;
  size_t bytes_ = 0;
  size_t responses_ = 0;
  bool has_timer_ = false;
};

}  // namespace parley::frontend::openai
