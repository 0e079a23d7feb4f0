// One repository in the cache of huggingface_hub:
//
//   models--OWNER--NAME/blobs/CHECKSUM           a file's contents
//                       snapshots/COMMIT/FILE    a link to a blob
//                       refs/REVISION            the commit of a branch or tag
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "hub/cache_files.h"

namespace parley::hub {

class RepositoryCache {
 public:
  // The snapshots that Parley can load, whoever downloaded them, and Parley's unfinished downloads.
  static std::vector<CachedModel> List(const std::filesystem::path& cache);

  RepositoryCache(const std::filesystem::path& cache, std::string id);

  std::filesystem::path Blob(std::string_view checksum) const;
  std::filesystem::path Snapshot(std::string_view commit) const;
  // Holds unfinished downloads.
  std::filesystem::path Work() const;

  // The revision's snapshot, if it has the required files and all weights.
  std::optional<std::filesystem::path> Find(std::string_view revision) const;

  // The files of a snapshot that Parley may read, including links whose blobs are gone.
  static std::vector<std::filesystem::path> FilesOf(const std::filesystem::path& snapshot);

  // In these two, an empty revision stands for the whole repository.
  bool Has(std::string_view revision) const;
  absl::Status Remove(std::string_view revision) const;

  // Link and SetCommit need the lock, and may throw a filesystem_error.
  CacheLock Lock() const;
  void Link(std::string_view commit, std::string_view file, std::string_view checksum) const;
  absl::Status SetCommit(std::string_view revision, std::string_view commit) const;

 private:
  // The revision's commit, or empty if the cache does not know it.
  std::string CommitOf(std::string_view revision) const;
  std::vector<CachedModel> Models() const;
  std::vector<std::string> RevisionsOf(std::string_view commit) const;
  void RemoveSnapshot(const std::string& commit) const;

  std::string id_;
  std::filesystem::path folder_;
};

}  // namespace parley::hub
