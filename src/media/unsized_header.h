// A program that writes to a pipe cannot go back to fill in the lengths in its header.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "media/byte_source.h"

namespace parley::media {

struct UnsizedHeader {
  // Puts lengths that FFmpeg accepts into these bytes, which were read at `offset`.
  void Patch(int64_t offset, std::span<char> bytes) const;

  std::vector<std::pair<int64_t, std::string>> patches;
  // How far the patched lengths reach.
  int64_t max_offset = std::numeric_limits<int64_t>::max();
};

// Recognises such a header in AIFF, AVI, CAF, WAV and Wave64.
std::optional<UnsizedHeader> FindUnsizedHeader(ByteSource& source);

}  // namespace parley::media
