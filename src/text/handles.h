// What the wrappers of bridge.h share.
#pragma once

#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "text/bridge.h"
#include "text/tokenizer.h"

namespace parley::text {

template <typename T, void (*Free)(T*)>
using Owned = std::unique_ptr<T, std::integral_constant<void (*)(T*), Free>>;

struct Tokenizer::Handle {
  Owned<ParleyTokenizer, parley_tokenizer_free> tokenizer;
};

inline ParleySlice SliceOf(std::string_view text) { return {text.data(), text.size()}; }

// Receives the result of one call.
class Output {
 public:
  Output() = default;
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() { parley_buffer_free(buffer_); }

  ParleyBuffer* get() { return &buffer_; }

  absl::Status Check(int code) const {
    return code == 0 ? absl::OkStatus() : absl::Status(static_cast<absl::StatusCode>(code), text());
  }

  std::string_view text() const { return {buffer_.data, buffer_.size}; }

  template <typename T>
  std::vector<T> array() const {
    std::vector<T> values(buffer_.size / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), buffer_.data, buffer_.size);
    return values;
  }

  std::vector<ControlRange> controls() const {
    std::vector<ControlRange> controls;
    for (const ParleyRange& range : array<ParleyRange>()) {
      controls.push_back({range.begin, range.end, static_cast<TokenId>(range.id)});
    }
    return controls;
  }

 private:
  ParleyBuffer buffer_{};
};

absl::Status CheckSize(std::string_view what, size_t bytes, size_t limit);

}  // namespace parley::text
