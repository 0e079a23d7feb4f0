#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace parley {

// The CRC-32C of some bytes that had this one, followed by these. That of no bytes is 0.
uint32_t ExtendChecksum(uint32_t checksum, std::string_view bytes);

// The CRC-32C of an open file from `offset` on, or nothing if it cannot be read. It reads instead
// of mapping, so that the file does not become resident, and a bad disk raises no SIGBUS.
std::optional<uint32_t> ChecksumOfFile(int fd, uint64_t offset = 0);

}  // namespace parley
