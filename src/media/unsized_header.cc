#include "media/unsized_header.h"

#include <algorithm>
#include <string_view>

namespace parley::media {
namespace {

using namespace std::string_literals;

// A chunk is a name, a length, and a body that is padded to `alignment`.
struct ChunkLayout {
  int64_t first = 0;
  size_t name_bytes = 4;
  size_t length_bytes = 4;
  // Wave64 is little-endian, and its lengths count the name and the length too.
  bool wave64 = false;
  uint64_t alignment = 1;
};

struct Length {
  int64_t at = 0;
  uint64_t value = 0;
};

std::optional<Length> LengthOfChunk(ByteSource& source, const ChunkLayout& layout,
                                    std::string_view name) {
  constexpr int64_t kMaxHeaderBytes = ByteSource::kPipeWindow / 2;
  const size_t head_bytes = layout.name_bytes + layout.length_bytes;
  for (int64_t at = layout.first; at < kMaxHeaderBytes;) {
    std::string head = source.Peek(at, head_bytes);
    if (head.size() < head_bytes) break;
    if (layout.wave64) std::reverse(head.begin() + layout.name_bytes, head.end());
    uint64_t length = 0;
    for (const uint8_t byte : head.substr(layout.name_bytes)) length = length << 8 | byte;
    if (head.starts_with(name)) return Length{at + static_cast<int64_t>(layout.name_bytes), length};
    if (length > kMaxHeaderBytes) break;
    length += (layout.alignment - length % layout.alignment) % layout.alignment;
    at += layout.wave64 ? std::max<uint64_t>(length, head_bytes) : length + head_bytes;
  }
  return std::nullopt;
}

}  // namespace

void UnsizedHeader::Patch(int64_t offset, std::span<char> bytes) const {
  for (const auto& [at, patch] : patches) {
    const int64_t end = std::min(at + std::ssize(patch), offset + std::ssize(bytes));
    for (int64_t i = std::max(at, offset); i < end; ++i) bytes[i - offset] = patch[i - at];
  }
}

std::optional<UnsizedHeader> FindUnsizedHeader(ByteSource& source) {
  const std::string head = source.Peek(0, 8);
  if (head == "RIFF\xff\xff\xff\xff") return UnsizedHeader{};
  if (head.starts_with("caff")) {
    const auto length = LengthOfChunk(source, {.first = 8, .length_bytes = 8}, "data");
    if (length && length->value == UINT64_MAX) return UnsizedHeader{};
  } else if (head == "FORM\0\0\0\0"s) {
    const auto length = LengthOfChunk(source, {.first = 12, .alignment = 2}, "SSND");
    if (length && length->value == 0) {
      return UnsizedHeader{.patches = {{4, "\xff\xff\xff\xf0"}, {length->at, "\xff\0\0\0"s}},
                           .max_offset = 0xff000000};
    }
  } else if (head.starts_with("riff")) {
    const auto length = LengthOfChunk(
        source, {.first = 40, .name_bytes = 16, .length_bytes = 8, .wave64 = true, .alignment = 8},
        "data");
    if (length && length->value >= INT64_MAX) {
      return UnsizedHeader{
          .patches = {{16, "\0\0\0\0\0\0\2\0"s}, {length->at, "\0\0\0\0\0\0\1\0"s}}};
    }
  }
  return std::nullopt;
}

}  // namespace parley::media
