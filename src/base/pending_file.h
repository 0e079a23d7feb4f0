#pragma once

#include <filesystem>

namespace parley {

// A file that gets its name only once it is whole. Until then it has none, so a killed process
// leaves nothing. Where the file system cannot do that, as on NFS, it has a hidden name and a lock.
class PendingFile {
 public:
  // Removes the hidden files whose writers have died.
  static void RemoveAbandoned(const std::filesystem::path& folder);

  explicit PendingFile(std::filesystem::path path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  // If negative, errno says why.
  int fd() const { return fd_; }

  // Flushes it, and puts it in the place of any file of that name. If false, errno says why.
  bool Publish();

 private:
  const std::filesystem::path path_;
  const std::filesystem::path hidden_;
  int fd_ = -1;
  bool nameless_ = false;
};

}  // namespace parley
