// System and CUDA shared memory that clients have registered.
//
// System memory is read and written through its descriptor and never mapped. So a client that
// shrinks its object causes an error and not a SIGBUS, and one that rewrites it cannot undo a
// check.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/device.h"

namespace parley::serving {

struct SharedRegion {
  std::string name;
  std::string key;  // the POSIX name
  uint64_t offset = 0;
  uint64_t size = 0;
  std::optional<int> gpu;  // set for a CUDA region, whose key is its IPC handle
};

// A part of a region. It keeps the region open, also once that is unregistered. Thread-safe.
class SharedSpan {
 public:
  const std::string& region_name() const;
  uint64_t offset() const { return offset_; }
  uint64_t size() const { return size_; }

  absl::StatusOr<std::string> Read() const;
  // Writes at the span's start.
  absl::Status Write(std::string_view bytes) const;

 private:
  friend class SharedMemory;
  struct OpenRegion;

  SharedSpan(std::shared_ptr<const OpenRegion> region, uint64_t offset, uint64_t size)
      : region_(std::move(region)), offset_(offset), size_(size) {}

  std::shared_ptr<const OpenRegion> region_;
  uint64_t offset_;
  uint64_t size_;
};

// Thread-safe.
class SharedMemory {
 public:
  struct Options {
    bool allowed = false;
    int max_regions = 256;
    DeviceId device;  // CUDA regions need a GPU here, and may then be on any of its kind
  };
  enum class Kind { kSystem, kCuda };

  explicit SharedMemory(Options options) : options_(options) {}

  absl::Status CheckAllowed() const;
  absl::Status CheckHasCuda() const;

  absl::Status Register(SharedRegion region);
  // For both, an empty name means all regions of that kind. Unregister ignores an unknown name.
  absl::Status Unregister(std::string_view name, Kind kind);
  absl::StatusOr<std::vector<SharedRegion>> List(std::string_view name, Kind kind) const;

  absl::StatusOr<SharedSpan> Find(std::string_view name, int64_t offset, int64_t size) const;

 private:
  using Opened = absl::StatusOr<std::shared_ptr<const SharedSpan::OpenRegion>>;

  static Opened OpenSystem(SharedRegion region);
  Opened OpenCuda(SharedRegion region) const;

  const Options options_;
  mutable std::mutex mutex_;
  // Guarded by mutex_.
  std::map<std::string, std::shared_ptr<const SharedSpan::OpenRegion>, std::less<>> regions_;
};

}  // namespace parley::serving
