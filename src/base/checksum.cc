#include "base/checksum.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/crc/crc32c.h"

namespace parley {

namespace {

#ifdef __x86_64__
// Abseil picks this instruction only when it is compiled for it, and is otherwise ten times slower.
[[gnu::target("sse4.2")]] uint32_t ExtendByWords(uint32_t checksum, std::string_view& bytes) {
  uint64_t state = ~checksum;
  for (uint64_t word = 0; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    state = __builtin_ia32_crc32di(state, word);
  }
  return ~static_cast<uint32_t>(state);
}
#endif

}  // namespace

uint32_t ExtendChecksum(uint32_t checksum, std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) checksum = ExtendByWords(checksum, bytes);
#endif
  return static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{checksum}, bytes));
}

std::optional<uint32_t> ChecksumOfFile(int fd, uint64_t offset) {
  std::vector<char> block(1 << 18);
  uint32_t checksum = 0;
  while (const ssize_t count = pread(fd, block.data(), block.size(), offset)) {
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count < 0) continue;
    checksum = ExtendChecksum(checksum, std::string_view(block.data(), count));
    offset += count;
  }
  return checksum;
}

}  // namespace parley
