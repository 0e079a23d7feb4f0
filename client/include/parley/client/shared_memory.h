// Memory that a client shares with a server on the same machine, so that tensors skip the socket.
//
//   SharedMemoryRegion region = SharedMemoryRegion::Create(client, 128).value();
//   std::memcpy(region.data(), numbers, 64);
//   request.inputs = {Input::InSharedMemory("INPUT0", "INT32", {1, 16}, *region.Range(0, 64))};
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "parley/client/client.h"

namespace parley::client {

struct SharedMemoryOptions {
  // The region's name on the server. If empty, a unique one.
  std::string name;
  // The POSIX object's name, which must not exist. If empty, a unique one.
  std::string key;
  // Widen it for a server that runs as another user.
  unsigned permissions = 0600;
  // For registering and unregistering. Without a timeout, the latter gets 5 s.
  CallOptions call;
};

// A POSIX shared-memory object that is created, mapped and registered. It may outlive its client.
class SharedMemoryRegion {
 public:
  // The memory is zeroed and reserved, so a full /dev/shm is an error here, not a later SIGBUS.
  static StatusOr<SharedMemoryRegion> Create(const Client& client, size_t bytes,
                                             SharedMemoryOptions options = {});

  SharedMemoryRegion(SharedMemoryRegion&& other) noexcept;
  SharedMemoryRegion& operator=(SharedMemoryRegion&& other) noexcept;
  // Unregisters, unmaps and removes it.
  ~SharedMemoryRegion();

  std::byte* data() const;
  size_t size() const;
  const std::string& name() const;
  const std::string& key() const;

  // OUT_OF_RANGE unless it lies within the region.
  StatusOr<SharedMemoryRange> Range(size_t offset, size_t bytes) const;

 private:
  struct State;
  explicit SharedMemoryRegion(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace parley::client
