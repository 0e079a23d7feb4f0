#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <utility>

namespace parley::frontend {

// The bytes that wait to be written. Small parts are joined, so that they leave in one packet.
class Outbox {
 public:
  void Push(std::string part) {
    if (part.empty()) return;
    bytes_ += part.size();
    const bool may_change = parts_.size() > (front_in_use_ ? 1 : 0);
    if (may_change && parts_.back().size() + part.size() <= kJoinedBytes) {
      parts_.back() += part;
    } else {
      parts_.push_back(std::move(part));
    }
  }

  size_t bytes() const { return bytes_; }
  // True between Take and Written.
  bool writing() const { return front_in_use_; }

  // The next bytes, which stay where they are until Written.
  std::string_view Take() {
    front_in_use_ = true;
    return std::string_view(parts_.front()).substr(offset_);
  }

  void Written(size_t count) {
    front_in_use_ = false;
    bytes_ -= count;
    offset_ += count;
    if (offset_ < parts_.front().size()) return;
    parts_.pop_front();
    offset_ = 0;
  }

 private:
  static constexpr size_t kJoinedBytes = 64 << 10;

  std::deque<std::string> parts_;
  size_t offset_ = 0;  // into the first part
  size_t bytes_ = 0;
  bool front_in_use_ = false;
};

}  // namespace parley::frontend
