#include "parley/client/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <limits>
#include <system_error>
#include <utility>

#include "core.h"

namespace parley::client {
namespace {

constexpr std::chrono::seconds kUnregisterTimeout{5};

Status SystemError(int error, const std::string& what) {
  StatusCode code = StatusCode::kInternal;
  if (error == EEXIST) code = StatusCode::kAlreadyExists;
  if (error == EACCES) code = StatusCode::kPermissionDenied;
  if (error == EINVAL || error == ENAMETOOLONG) code = StatusCode::kInvalidArgument;
  if (error == ENOSPC || error == ENOMEM || error == EFBIG || error == EMFILE) {
    code = StatusCode::kResourceExhausted;
  }
  return {code, "cannot " + what + ": " + std::generic_category().message(error)};
}

}  // namespace

// Also cleans up after a creation that failed halfway.
struct SharedMemoryRegion::State {
  State(Client client, SharedMemoryOptions options, size_t size)
      : client(std::move(client)), options(std::move(options)), size(size) {}

  ~State() {
    if (options.call.timeout.count() == 0) options.call.timeout = kUnregisterTimeout;
    if (registered) client.UnregisterSystemSharedMemory(options.name, options.call);
    if (data != MAP_FAILED) munmap(data, size);
    if (created) shm_unlink(options.key.c_str());
  }

  Status Map() {
    const int file = shm_open(options.key.c_str(), O_RDWR | O_CREAT | O_EXCL, options.permissions);
    if (file < 0) return SystemError(errno, "create the shared memory " + options.key);
    created = true;
    // The umask has narrowed what shm_open was given.
    int error = fchmod(file, options.permissions) == 0 ? EINTR : errno;
    while (error == EINTR) error = posix_fallocate(file, 0, static_cast<off_t>(size));
    if (error == 0) data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (error == 0 && data == MAP_FAILED) error = errno;
    close(file);
    if (error == 0) return {};
    return SystemError(error, "reserve " + std::to_string(size) + " bytes in /dev/shm");
  }

  const Client client;
  SharedMemoryOptions options;
  const size_t size;
  void* data = MAP_FAILED;
  bool created = false;
  bool registered = false;
};

StatusOr<SharedMemoryRegion> SharedMemoryRegion::Create(const Client& client, size_t bytes,
                                                        SharedMemoryOptions options) {
  if (bytes == 0 || bytes > static_cast<size_t>(std::numeric_limits<off_t>::max())) {
    return Status(StatusCode::kInvalidArgument,
                  "a shared-memory region cannot have " + std::to_string(bytes) + " bytes");
  }
  const std::string unique =
      "parley_client_" + std::to_string(getpid()) + "_" + std::to_string(NewSequenceId());
  const bool own_name = options.name.empty();
  if (own_name) options.name = unique;
  if (options.key.empty()) options.key = "/" + unique;
  auto state = std::make_unique<State>(Client(client.core_->Sibling()), std::move(options), bytes);
  if (Status status = state->Map(); !status.ok()) return status;
  Status status = client.RegisterSystemSharedMemory(state->options.name, state->options.key, bytes,
                                                    0, state->options.call);
  // After a timeout the server may have the region. A name that was given may be another's.
  state->registered = status.ok() || (own_name && status.code() == StatusCode::kDeadlineExceeded);
  if (!status.ok()) return status;
  return SharedMemoryRegion(std::move(state));
}

SharedMemoryRegion::SharedMemoryRegion(std::unique_ptr<State> state) : state_(std::move(state)) {}
SharedMemoryRegion::SharedMemoryRegion(SharedMemoryRegion&& other) noexcept = default;
SharedMemoryRegion& SharedMemoryRegion::operator=(SharedMemoryRegion&& other) noexcept = default;
SharedMemoryRegion::~SharedMemoryRegion() = default;

std::byte* SharedMemoryRegion::data() const { return static_cast<std::byte*>(state_->data); }
size_t SharedMemoryRegion::size() const { return state_->size; }
const std::string& SharedMemoryRegion::name() const { return state_->options.name; }
const std::string& SharedMemoryRegion::key() const { return state_->options.key; }

StatusOr<SharedMemoryRange> SharedMemoryRegion::Range(size_t offset, size_t bytes) const {
  if (offset <= size() && bytes <= size() - offset) return SharedMemoryRange{name(), bytes, offset};
  return Status(StatusCode::kOutOfRange, std::to_string(bytes) + " bytes at offset " +
                                             std::to_string(offset) + " are not within the " +
                                             std::to_string(size()) + " of the region " + name());
}

}  // namespace parley::client
