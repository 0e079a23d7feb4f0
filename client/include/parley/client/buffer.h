// Tensor data, and who owns it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace parley::client {

// Read-only bytes. Copying a Buffer never copies them.
class Buffer {
 public:
  Buffer() = default;

  // The bytes must live until the call that sends them returns; it copies them once.
  static Buffer Borrow(const void* data, size_t bytes) { return Share(nullptr, data, bytes); }

  // `owner` keeps the bytes alive and unchanged. gRPC sends them from where they are.
  static Buffer Share(std::shared_ptr<const void> owner, const void* data, size_t bytes) {
    Buffer buffer;
    buffer.owner_ = std::move(owner);
    buffer.bytes_ = {static_cast<const char*>(data), bytes};
    return buffer;
  }

  // Takes a std::vector or std::string; move it in.
  template <typename Container>
  static Buffer Own(Container values) {
    static_assert(std::is_trivially_copyable_v<typename Container::value_type>);
    const auto owner = std::make_shared<const Container>(std::move(values));
    return Share(owner, owner->data(), owner->size() * sizeof(typename Container::value_type));
  }

  const char* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::string_view view() const { return bytes_; }
  // Null if the bytes are borrowed.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // The part of that range which lies within the buffer.
  Buffer Slice(size_t offset, size_t bytes) const {
    const std::string_view part = bytes_.substr(offset < size() ? offset : size(), bytes);
    return Share(owner_, part.data(), part.size());
  }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
};

// The elements of an output. It keeps them alive, so it may outlive its InferResult.
template <typename T>
class Array {
 public:
  using value_type = T;
  using const_iterator = const T*;

  explicit Array(Buffer buffer) : buffer_(std::move(buffer)) {}

  const T* data() const { return reinterpret_cast<const T*>(buffer_.data()); }
  size_t size() const { return buffer_.size() / sizeof(T); }
  bool empty() const { return buffer_.size() == 0; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T& operator[](size_t index) const { return data()[index]; }
  std::vector<T> ToVector() const { return std::vector<T>(begin(), end()); }

 private:
  Buffer buffer_;
};

// The protocol's name for an element type. FP16 and BF16 have no C++ type; use their bytes.
template <typename T>
constexpr std::string_view DataTypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "the protocol has no such type");
  if (std::is_same_v<T, bool>) return "BOOL";
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "FP32" : "FP64";
  if (sizeof(T) == 1) return std::is_signed_v<T> ? "INT8" : "UINT8";
  if (sizeof(T) == 2) return std::is_signed_v<T> ? "INT16" : "UINT16";
  if (sizeof(T) == 4) return std::is_signed_v<T> ? "INT32" : "UINT32";
  return std::is_signed_v<T> ? "INT64" : "UINT64";
}

}  // namespace parley::client
