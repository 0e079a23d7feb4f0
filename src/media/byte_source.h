#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace parley::media {

// The bytes of a file, a pipe or a string. Not thread-safe.
class ByteSource {
 public:
  // How far a reader of a pipe may go back.
  static constexpr int64_t kPipeWindow = 1 << 20;
  static constexpr int64_t kMaxSpooledBytes = int64_t{16} << 30;

  static absl::StatusOr<std::unique_ptr<ByteSource>> Open(const std::filesystem::path& path);
  // Starts at the descriptor's position, and leaves it open.
  static absl::StatusOr<std::unique_ptr<ByteSource>> FromDescriptor(int fd);
  static std::unique_ptr<ByteSource> FromBytes(std::string bytes);
  // Copies a pipe into a nameless temporary file, for formats that cannot be read in order.
  static absl::StatusOr<std::unique_ptr<ByteSource>> Spool(ByteSource& pipe);

  virtual ~ByteSource() = default;

  // Waits for at least one byte. Returns 0 at the end, and on failure.
  virtual size_t ReadSome(int64_t offset, std::span<char> out) = 0;
  // Unknown for a pipe.
  virtual std::optional<int64_t> size() const = 0;

  // False once a pipe has gone too far to be read from its start.
  virtual bool can_rewind() const { return true; }

  // How far into a file the latest read ended, from 0 to 1. Otherwise 0.
  virtual double fraction_read() const { return 0; }

  // Gives fewer bytes than asked for only at the end, and on failure.
  std::string Peek(int64_t offset, size_t count);

  // The first failure. It is kept here because the decoders' C callbacks cannot carry it.
  const absl::Status& status() const { return status_; }

 protected:
  absl::Status status_;
};

}  // namespace parley::media
