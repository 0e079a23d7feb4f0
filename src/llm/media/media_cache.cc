#include "llm/media/media_cache.h"

#include <algorithm>
#include <utility>

#include "base/memory_budget.h"

namespace parley::llm {

std::shared_ptr<const EncodedMedia> MediaCache::Find(const std::string& digest) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_digest_.find(digest);
  if (found == by_digest_.end()) return nullptr;
  lru_.splice(lru_.end(), lru_, found->second);
  return found->second->encoded;
}

void MediaCache::Add(const std::string& digest, std::shared_ptr<const EncodedMedia> encoded) {
  size_t bytes = 0;
  for (const auto& piece : encoded->pieces) bytes += piece->values.size() * sizeof(float);
  const std::scoped_lock lock(mutex_);
  const size_t most = bytes_ + std::min(max_bytes_ - bytes_, MemoryBudget::Shared().CacheRoom());
  if (bytes > most || by_digest_.contains(digest)) return;
  for (bytes_ += bytes; bytes_ > most; lru_.pop_front()) {
    bytes_ -= lru_.front().bytes;
    by_digest_.erase(lru_.front().digest);
  }
  by_digest_[digest] = lru_.insert(lru_.end(), {digest, std::move(encoded), bytes});
}

}  // namespace parley::llm
