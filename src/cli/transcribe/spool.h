// Buffers output that cannot be written yet, and spills it to a temporary file. Not thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/files.h"

namespace parley::cli {

// An unlinked file in TMPDIR, made when first needed. Spools share one, to spare descriptors.
class SpoolFile {
 public:
  static constexpr size_t kBlockBytes = 16 << 10;

  SpoolFile() = default;
  SpoolFile(const SpoolFile&) = delete;
  SpoolFile& operator=(const SpoolFile&) = delete;
  ~SpoolFile();

  // Returns the block's offset.
  absl::StatusOr<int64_t> Store(std::string_view block);
  absl::StatusOr<std::string> Load(int64_t offset) const;
  void Release(int64_t offset) { free_.push_back(offset); }

 private:
  int fd_ = -1;
  int64_t size_ = 0;
  std::vector<int64_t> free_;
};

class Spool {
 public:
  explicit Spool(SpoolFile& file) : file_(file) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool() { Clear(); }

  // A failure shows in Drain.
  void Append(std::string_view bytes);
  // Appends `separator` first, unless the spool is empty.
  void AppendItem(std::string_view separator, std::string_view bytes);

  // Hands over all that was appended, and empties the spool.
  absl::Status Drain(ByteSink sink);

  const absl::Status& status() const { return status_; }

 private:
  void Clear();

  SpoolFile& file_;
  std::vector<int64_t> blocks_;
  std::string tail_;
  absl::Status status_;
};

}  // namespace parley::cli
