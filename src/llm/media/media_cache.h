#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "llm/media/medium.h"

namespace parley::llm {

// Embeddings by digest, of which the least recently used go first. Thread-safe.
class MediaCache {
 public:
  explicit MediaCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Or null.
  std::shared_ptr<const EncodedMedium> Find(const std::string& digest);
  // What is larger than the whole cache is not kept.
  void Add(const std::string& digest, std::shared_ptr<const EncodedMedium> encoded);

 private:
  struct Entry {
    std::string digest;
    std::shared_ptr<const EncodedMedium> encoded;
    size_t bytes = 0;
  };

  const size_t max_bytes_;
  std::mutex mutex_;         // guards the rest
  std::list<Entry> by_age_;  // oldest first
  std::map<std::string, std::list<Entry>::iterator> by_digest_;
  size_t bytes_ = 0;
};

}  // namespace parley::llm
