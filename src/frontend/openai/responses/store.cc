#include "frontend/openai/responses/store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::frontend::openai {
namespace {

// The rough cost of an entry's nodes and its slots in the tables.
constexpr size_t kOverheadBytes = 256;

size_t BytesOf(const Item& item) { return kOverheadBytes + item.id.size() + item.json.size(); }

size_t BytesOf(const StoredResponse& response) {
  return kOverheadBytes + response.json.size() + response.items.size() * sizeof(ItemPtr);
}

}  // namespace

size_t ResponseStore::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

absl::Status ResponseStore::CheckRoom(const std::string& owner, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  const auto own = accounts_.find(owner);
  const bool known = own != accounts_.end();
  const size_t others = bytes_ - (known ? own->second.bytes : 0);
  const size_t room = std::max(limits_.bytes - std::min(limits_.bytes, others),
                               limits_.bytes / (accounts_.size() + (known ? 0 : 1)));
  if (bytes <= room) return absl::OkStatus();
  return Invalid("the conversation has ", bytes,
                 " bytes, which is more than this key's share of the stored responses "
                 "(--stored-responses-mb); shorten it, or set store to false");
}

void ResponseStore::Put(const std::string& owner, StoredResponse response) {
  response.json.shrink_to_fit();
  response.items.shrink_to_fit();
  const auto stored = std::make_shared<const StoredResponse>(std::move(response));
  const std::lock_guard lock(mutex_);
  Account& account = accounts_[owner];
  size_t added = BytesOf(*stored);
  for (const ItemPtr& item : stored->items) {
    if (account.holders[item.get()]++ > 0) continue;
    added += BytesOf(*item);
    account.items.emplace(item->id, item);
  }
  const Clock::Time now = clock_.Now();
  account.by_id.emplace(stored->id, account.entries.insert(account.entries.end(), {stored, now}));
  account.bytes += added;
  bytes_ += added;
  ++responses_;
  MakeRoom(owner);
  if (!has_timer_) ExpireAt(now + limits_.idle);
}

void ResponseStore::MakeRoom(const std::string& newcomer) {
  while (bytes_ > limits_.bytes || responses_ > limits_.responses) {
    // The new response itself stays, since its client is about to be told of it.
    const auto weight = [&](const Accounts::value_type& each) -> size_t {
      const Account& account = each.second;
      if (each.first == newcomer && account.entries.size() == 1) return 0;
      return bytes_ > limits_.bytes ? account.bytes : account.entries.size();
    };
    const auto largest = std::ranges::max_element(accounts_, {}, weight);
    if (weight(*largest) == 0) return;
    Remove(largest, largest->second.entries.begin());
  }
}

bool ResponseStore::Remove(Accounts::iterator account, Entries::iterator entry) {
  Account& own = account->second;
  size_t freed = BytesOf(*entry->response);
  for (const ItemPtr& item : entry->response->items) {
    if (--own.holders[item.get()] > 0) continue;
    freed += BytesOf(*item);
    own.holders.erase(item.get());
    // A client may have given the same id to another item.
    const auto named = own.items.find(item->id);
    if (named != own.items.end() && named->second == item) own.items.erase(named);
  }
  own.by_id.erase(entry->response->id);
  own.entries.erase(entry);
  own.bytes -= freed;
  bytes_ -= freed;
  --responses_;
  if (!own.entries.empty()) return true;
  accounts_.erase(account);
  return false;
}

absl::StatusOr<std::shared_ptr<const StoredResponse>> ResponseStore::Find(const std::string& owner,
                                                                          std::string_view id) {
  const std::lock_guard lock(mutex_);
  const auto own = accounts_.find(owner);
  if (own == accounts_.end() || !own->second.by_id.contains(id)) return NotFound("response", id);
  Entries& entries = own->second.entries;
  entries.splice(entries.end(), entries, own->second.by_id[id]);
  entries.back().used = clock_.Now();
  return entries.back().response;
}

absl::StatusOr<ItemPtr> ResponseStore::FindItem(const std::string& owner,
                                                std::string_view id) const {
  const std::lock_guard lock(mutex_);
  const auto own = accounts_.find(owner);
  if (own == accounts_.end() || !own->second.items.contains(id)) return NotFound("item", id);
  return own->second.items.at(id);
}

absl::Status ResponseStore::Delete(const std::string& owner, std::string_view id) {
  const std::lock_guard lock(mutex_);
  const auto own = accounts_.find(owner);
  if (own == accounts_.end() || !own->second.by_id.contains(id)) return NotFound("response", id);
  Remove(own, own->second.by_id[id]);
  return absl::OkStatus();
}

absl::Status ResponseStore::NotFound(std::string_view what, std::string_view id) const {
  return absl::NotFoundError(
      absl::StrCat("there is no ", what, " ", Quote(id), ": ",
                   enabled() ? "it was not stored under this key, or was deleted, or is too old"
                             : "this server stores none (--stored-responses-mb)",
                   "; send the whole conversation as input"));
}

void ResponseStore::ExpireAt(Clock::Time time) {
  has_timer_ = true;
  clock_.RunAt(time, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->Expire();
  });
}

void ResponseStore::Expire() {
  const std::lock_guard lock(mutex_);
  const Clock::Time now = clock_.Now();
  Clock::Time oldest = now;
  for (auto next = accounts_.begin(); next != accounts_.end();) {
    const auto account = next++;
    Entries& entries = account->second.entries;
    bool left = true;
    while (left && entries.front().used + limits_.idle <= now) {
      left = Remove(account, entries.begin());
    }
    if (left) oldest = std::min(oldest, entries.front().used);
  }
  has_timer_ = false;
  if (!accounts_.empty()) ExpireAt(oldest + limits_.idle);
}

}  // namespace parley::frontend::openai
