#include "serving/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/quote.h"

namespace parley::serving {

struct SharedSpan::OpenRegion : SharedRegion {
  OpenRegion(SharedRegion region, int descriptor)
      : SharedRegion(std::move(region)), fd(descriptor) {}
  OpenRegion(const OpenRegion&) = delete;
  OpenRegion& operator=(const OpenRegion&) = delete;
  ~OpenRegion() { close(fd); }

  // Of the whole object, now. Anything but a plain file has none.
  uint64_t ObjectSize() const {
    struct stat facts{};
    return fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : 0;
  }

  const int fd;
};

namespace {

constexpr size_t kMaxNameBytes = 255;

bool Fits(uint64_t offset, uint64_t size, uint64_t room) {
  return offset <= room && size <= room - offset;
}

absl::Status CheckNames(const SharedRegion& region) {
  if (region.name.empty() || region.name.size() > kMaxNameBytes) {
    return Invalid("a region's name must have 1 to ", kMaxNameBytes, " bytes");
  }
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
  if (MoveAll(pread, region_->fd, bytes.data(), size_, region_->offset + offset_)) return bytes;
  return Shrunk(region_->name);
}

absl::Status SharedSpan::Write(std::string_view bytes) const {
  if (bytes.size() > size_) {
    return absl::InternalError(absl::StrCat("an output has ", bytes.size(),
                                            " bytes, but its shared_memory_byte_size in region ",
                                            Quote(region_->name), " is ", size_));
  }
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

absl::Status SharedMemory::Register(SharedRegion region) {
  PARLEY_RETURN_IF_ERROR(CheckAllowed());
  PARLEY_RETURN_IF_ERROR(CheckNames(region));
  const int fd = shm_open(region.key.c_str(), O_RDWR | O_NONBLOCK, 0);
  if (fd < 0) {
    const std::string cause = std::generic_category().message(errno);
    return absl::InternalError(
        absl::StrCat("cannot open the shared memory object ", Quote(region.key), ": ", cause,
                     "; create it on the server's machine, with access for the server's user"));
  }
  const auto opened = std::make_shared<SharedSpan::OpenRegion>(std::move(region), fd);
  if (const uint64_t room = opened->ObjectSize(); !Fits(opened->offset, opened->size, room)) {
    return Invalid("offset ", opened->offset, " and byte_size ", opened->size,
                   " pass the end of the object ", Quote(opened->key), ", which has ", room,
                   " bytes");
  }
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

absl::Status SharedMemory::Unregister(std::string_view name) {
  PARLEY_RETURN_IF_ERROR(CheckAllowed());
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [&](const auto& row) { return name.empty() || row.first == name; });
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SharedRegion>> SharedMemory::List(std::string_view name) const {
  std::vector<SharedRegion> found;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, region] : regions_) {
    if (name.empty() || key == name) found.push_back(static_cast<const SharedRegion&>(*region));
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
