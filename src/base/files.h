// Whole-file reads and writes. Every Status names the file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace parley {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t max_bytes);

using ByteSink = absl::FunctionRef<absl::Status(std::string_view)>;

// Retries short writes. Returns false, with errno set, on failure.
bool WriteAll(int fd, std::string_view bytes);

// Opens an unnamed file in TMPDIR, deleted on close. Returns -1, with errno set, on failure.
int OpenTempFile();

// Readers see the old file or all of the new one, even if the process is killed or the disk fills.
absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 absl::FunctionRef<absl::Status(ByteSink)> produce);
absl::Status WriteFileAtomically(const std::filesystem::path& path,
                                 std::span<const std::string_view> pieces);
absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents);

// A read-only mapping. Its bytes may be read from any thread.
class MappedFile {
 public:
  static absl::StatusOr<MappedFile> Open(const std::filesystem::path& path);

  MappedFile() = default;
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace parley
