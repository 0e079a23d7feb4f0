// POSIX shared memory, under the names that Triton's client gives it.
#pragma once

#include "common.h"

namespace triton::client {

// Opens the object `key`, such as "/input", creating it if need be, and sets its size.
Error CreateSharedMemoryRegion(std::string key, size_t byte_size, int* fd);
// `offset` is a multiple of the page size.
Error MapSharedMemory(int fd, size_t offset, size_t byte_size, void** address);
Error CloseSharedMemory(int fd);
Error UnlinkSharedMemoryRegion(std::string key);
Error UnmapSharedMemory(void* address, size_t byte_size);

}  // namespace triton::client
