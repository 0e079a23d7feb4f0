#include "base/checksum.h"

#include <unistd.h>

#include <cerrno>
#include <string_view>
#include <vector>

#include "absl/crc/crc32c.h"

namespace parley {

std::optional<uint32_t> ChecksumOfFile(int fd, uint64_t offset) {
  std::vector<char> block(1 << 18);
  absl::crc32c_t checksum{0};
  while (const ssize_t count = pread(fd, block.data(), block.size(), offset)) {
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count < 0) continue;
    checksum = absl::ExtendCrc32c(checksum, std::string_view(block.data(), count));
    offset += count;
  }
  return static_cast<uint32_t>(checksum);
}

}  // namespace parley
