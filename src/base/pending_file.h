#pragma once

#include <filesystem>

namespace parley {

// A file that gets its name only once it is complete (O_TMPFILE), so a killed process leaves
// nothing. Where the file system cannot do that, as on NFS, it has a hidden name and a lock.
class PendingFile {
 public:
  // Removes the hidden files whose writers have died.
  static void RemoveAbandoned(const std::filesystem::path& folder);

  explicit PendingFile(std::filesystem::path path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  // Negative, with errno set, if the file could not be created.
  int fd() const { return fd_; }

  // Syncs the file and replaces any file of its name. Returns false, with errno set, on failure.
  bool Publish();

 private:
  const std::filesystem::path path_;
  const std::filesystem::path hidden_;
  int fd_ = -1;
  bool unnamed_ = false;
};

}  // namespace parley
