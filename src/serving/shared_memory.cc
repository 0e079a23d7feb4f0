#include "serving/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "devices/devices.h"

namespace parley::serving {

struct SharedSpan::OpenRegion : SharedRegion {
  OpenRegion(SharedRegion region, int descriptor)
      : SharedRegion(std::move(region)), fd(descriptor) {}
  OpenRegion(const OpenRegion&) = delete;
  OpenRegion& operator=(const OpenRegion&) = delete;
  ~OpenRegion() {
    if (fd >= 0) close(fd);
  }

  bool Is(SharedMemory::Kind kind) const {
    return gpu.has_value() == (kind == SharedMemory::Kind::kCuda);
  }

  // The object's current size, or 0 if it is not a plain file.
  uint64_t ObjectSize() const {
    struct stat facts{};
    return fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : 0;
  }

  const int fd;
  // For a CUDA region, which has no descriptor.
  DeviceId device;
  std::shared_ptr<std::byte> on_gpu;
};

namespace {

constexpr size_t kMaxNameBytes = 255;
constexpr size_t kCudaHandleBytes = 64;

bool Fits(uint64_t offset, uint64_t size, uint64_t room) {
  return offset <= room && size <= room - offset;
}

absl::Status CheckKey(const SharedRegion& region) {
  std::string_view key = region.key;
  key.remove_prefix(std::min(key.find_first_not_of('/'), key.size()));
  if (key.empty() || region.key.size() > kMaxNameBytes ||
      key.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return Invalid("the key ", Quote(region.key), " is no POSIX shared memory name like /input");
  }
  // A Triton on the same machine keeps its own state there.
  if (key.starts_with("triton_python_backend_shm_region_")) {
    return Invalid("the key ", Quote(region.key), " has a reserved prefix; choose another");
  }
  return absl::OkStatus();
}

absl::Status Unknown(std::string_view name) {
  return absl::NotFoundError(
      absl::StrCat("there is no shared memory region ", Quote(name), "; register it first"));
}

absl::Status Shrunk(std::string_view name) {
  return Invalid("the object behind the shared memory region ", Quote(name),
                 " has shrunk or has no room; register it again");
}

// Repeats pread or pwrite until all is moved.
template <typename Move, typename Byte>
bool MoveAll(Move move, int fd, Byte* bytes, size_t size, uint64_t position) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = move(fd, bytes + done, size - done, static_cast<off_t>(position + done));
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

}  // namespace

const std::string& SharedSpan::region_name() const { return region_->name; }

absl::StatusOr<std::string> SharedSpan::Read() const {
  std::string bytes(size_, '\0');
  if (region_->gpu) {
    PARLEY_RETURN_IF_ERROR(ReadFromGpu(region_->device, region_->on_gpu.get() + offset_, bytes));
    return bytes;
  }
  if (MoveAll(pread, region_->fd, bytes.data(), size_, region_->offset + offset_)) return bytes;
  return Shrunk(region_->name);
}

absl::Status SharedSpan::Write(std::string_view bytes) const {
  if (bytes.size() > size_) {
    return absl::InternalError(absl::StrCat("an output has ", bytes.size(),
                                            " bytes, but its shared_memory_byte_size in region ",
                                            Quote(region_->name), " is ", size_));
  }
  if (region_->gpu) return WriteToGpu(region_->device, bytes, region_->on_gpu.get() + offset_);
  const uint64_t position = region_->offset + offset_;
  const bool written = Fits(position, bytes.size(), region_->ObjectSize()) &&
                       MoveAll(pwrite, region_->fd, bytes.data(), bytes.size(), position);
  return written ? absl::OkStatus() : Shrunk(region_->name);
}

absl::Status SharedMemory::CheckAllowed() const {
  if (options_.allowed) return absl::OkStatus();
  return absl::UnimplementedError(
      "shared memory is turned off; start the server with --allow-client-shm");
}

absl::Status SharedMemory::CheckHasCuda() const {
  if (options_.device.is_gpu()) return absl::OkStatus();
  return absl::UnimplementedError(
      "this server has no CUDA device; use system shared memory, or start it with --device cuda");
}

SharedMemory::Opened SharedMemory::OpenCuda(SharedRegion region) const {
  if (region.key.size() != kCudaHandleBytes) {
    return Invalid("raw_handle has ", region.key.size(), " bytes, but a CUDA handle has ",
                   kCudaHandleBytes);
  }
  PARLEY_RETURN_IF_ERROR(CheckHasCuda());
  PARLEY_RETURN_IF_ERROR(CheckAllowed());
  auto opened = std::make_shared<SharedSpan::OpenRegion>(std::move(region), -1);
  opened->device = {options_.device.kind, *opened->gpu};
  PARLEY_ASSIGN_OR_RETURN(opened->on_gpu,
                          OpenSharedOnGpu(opened->device, opened->key, opened->size));
  return opened;
}

SharedMemory::Opened SharedMemory::OpenSystem(SharedRegion region) {
  PARLEY_RETURN_IF_ERROR(CheckKey(region));
  const int fd = shm_open(region.key.c_str(), O_RDWR | O_NONBLOCK, 0);
  if (fd < 0) {
    const std::string cause = std::generic_category().message(errno);
    return absl::InternalError(
        absl::StrCat("cannot open the shared memory object ", Quote(region.key), ": ", cause,
                     "; create it on the server's machine, with access for the server's user"));
  }
  auto opened = std::make_shared<SharedSpan::OpenRegion>(std::move(region), fd);
  if (const uint64_t room = opened->ObjectSize(); !Fits(opened->offset, opened->size, room)) {
    return Invalid("offset ", opened->offset, " and byte_size ", opened->size,
                   " pass the end of the object ", Quote(opened->key), ", which has ", room,
                   " bytes");
  }
  return opened;
}

absl::Status SharedMemory::Register(SharedRegion region) {
  if (!region.gpu) PARLEY_RETURN_IF_ERROR(CheckAllowed());
  if (region.name.empty() || region.name.size() > kMaxNameBytes) {
    return Invalid("a region's name must have 1 to ", kMaxNameBytes, " bytes");
  }
  PARLEY_ASSIGN_OR_RETURN(const auto opened,
                          region.gpu ? OpenCuda(std::move(region)) : OpenSystem(std::move(region)));
  const std::lock_guard lock(mutex_);
  if (regions_.contains(opened->name)) {
    return absl::AlreadyExistsError(absl::StrCat("the shared memory region ", Quote(opened->name),
                                                 " is registered already; unregister it first"));
  }
  if (std::ssize(regions_) >= options_.max_regions) {
    return absl::ResourceExhaustedError(absl::StrCat(
        regions_.size(), " regions are registered (--max-shm-regions); unregister one"));
  }
  regions_.emplace(opened->name, opened);
  return absl::OkStatus();
}

absl::Status SharedMemory::Unregister(std::string_view name, Kind kind) {
  PARLEY_RETURN_IF_ERROR(CheckAllowed());
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [&](const auto& row) {
    return row.second->Is(kind) && (name.empty() || row.first == name);
  });
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SharedRegion>> SharedMemory::List(std::string_view name,
                                                             Kind kind) const {
  std::vector<SharedRegion> found;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, region] : regions_) {
    if (region->Is(kind) && (name.empty() || key == name)) {
      found.push_back(static_cast<const SharedRegion&>(*region));
    }
  }
  if (found.empty() && !name.empty()) return Unknown(name);
  return found;
}

absl::StatusOr<SharedSpan> SharedMemory::Find(std::string_view name, int64_t offset,
                                              int64_t size) const {
  PARLEY_RETURN_IF_ERROR(CheckAllowed());
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(name);
  if (found == regions_.end()) return Unknown(name);
  if (offset < 0 || size < 0 || !Fits(offset, size, found->second->size)) {
    return Invalid("shared_memory_offset ", offset, " and shared_memory_byte_size ", size,
                   " lie outside the region ", Quote(name), ", which has ", found->second->size,
                   " bytes");
  }
  return SharedSpan(found->second, offset, size);
}

}  // namespace parley::serving
