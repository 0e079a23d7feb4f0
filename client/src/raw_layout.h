// The protocol's raw layout of tensors.
#pragma once

#include <cstdint>
#include <string>

namespace parley::client::internal {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors travel as they lie in memory");

// A BYTES tensor: each element's length in four bytes, then the element.
template <typename Strings>
std::string JoinStrings(const Strings& elements) {
  size_t total = 0;
  for (const std::string& element : elements) total += sizeof(uint32_t) + element.size();
  std::string joined;
  joined.reserve(total);
  for (const std::string& element : elements) {
    const auto length = static_cast<uint32_t>(element.size());
    joined.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(element);
  }
  return joined;
}

}  // namespace parley::client::internal
