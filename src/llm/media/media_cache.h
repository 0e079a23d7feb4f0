#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "llm/media/media_item.h"

namespace parley::llm {

// An LRU cache of encoded media, by digest. Thread-safe.
class MediaCache {
 public:
  explicit MediaCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Null if the digest is not cached.
  std::shared_ptr<const EncodedMedia> Find(const std::string& digest);
  // An item that is larger than the whole cache is not kept.
  void Add(const std::string& digest, std::shared_ptr<const EncodedMedia> encoded);

 private:
  struct Entry {
    std::string digest;
    std::shared_ptr<const EncodedMedia> encoded;
    size_t bytes = 0;
  };

  const size_t max_bytes_;
  std::mutex mutex_;      // guards the rest
  std::list<Entry> lru_;  // oldest first
  std::map<std::string, std::list<Entry>::iterator> by_digest_;
  size_t bytes_ = 0;
};

}  // namespace parley::llm
