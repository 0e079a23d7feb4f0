#include "shm_utils.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace triton::client {
namespace {

Error Cannot(int code, const std::string& what) {
  return Error("cannot " + what + ": " + std::generic_category().message(code));
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface's signature
Error CreateSharedMemoryRegion(std::string key, size_t byte_size, int* fd) {
  *fd = shm_open(key.c_str(), O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
  if (*fd >= 0 && ftruncate(*fd, static_cast<off_t>(byte_size)) == 0) return Error();
  const int code = errno;
  if (*fd >= 0) close(std::exchange(*fd, -1));
  return Cannot(code, "create " + std::to_string(byte_size) + " bytes of shared memory at " + key);
}

Error MapSharedMemory(int fd, size_t offset, size_t byte_size, void** address) {
  *address =
      mmap(nullptr, byte_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (*address != MAP_FAILED) return Error();
  const int code = errno;
  return Cannot(code, "map " + std::to_string(byte_size) + " bytes at offset " +
                          std::to_string(offset) + " of descriptor " + std::to_string(fd));
}

Error CloseSharedMemory(int fd) {
  if (close(fd) == 0) return Error();
  const int code = errno;
  return Cannot(code, "close descriptor " + std::to_string(fd));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface's signature
Error UnlinkSharedMemoryRegion(std::string key) {
  if (shm_unlink(key.c_str()) == 0) return Error();
  const int code = errno;
  return Cannot(code, "remove the shared memory at " + key);
}

Error UnmapSharedMemory(void* address, size_t byte_size) {
  if (munmap(address, byte_size) == 0) return Error();
  const int code = errno;
  return Cannot(code, "unmap " + std::to_string(byte_size) + " bytes of shared memory");
}

}  // namespace triton::client
