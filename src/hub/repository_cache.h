// One repository in the cache of huggingface_hub:
//
//   models--OWNER--NAME/blobs/CHECKSUM           a file's contents
//                       snapshots/COMMIT/FILE    a link to a blob
//                       refs/REVISION            the commit of a branch or tag
//
// Parley adds a work folder, with partial blobs and with folders of links that are not yet, or no
// longer, in a snapshot. What is linked only from there is Parley's alone.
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
  static std::vector<CachedModel> List(const std::filesystem::path& cache, const Support& support);

  RepositoryCache(const std::filesystem::path& cache, std::string id);

  std::filesystem::path Blob(std::string_view checksum) const;
  std::filesystem::path Snapshot(std::string_view commit) const;
  // Holds unfinished downloads.
  std::filesystem::path Work() const;
  // The links of an unfinished download.
  std::filesystem::path Staged(std::string_view commit) const;

  // The revision's snapshot, if it has the required files and all weights.
  std::optional<std::filesystem::path> Find(std::string_view revision) const;

  // The files of a snapshot that Parley may read, including links whose blobs are gone.
  static std::vector<std::filesystem::path> FilesOf(const std::filesystem::path& snapshot);

  // In these two, an empty revision stands for main and for unfinished downloads.
  bool Lists(std::string_view revision, const Support& support) const;
  absl::Status Remove(std::string_view revision, const Support& support) const;

  // The voice's .onnx files, that of the revision first. An empty revision stands for main and for
  // all other snapshots, since fetching another voice may have moved main.
  std::vector<std::filesystem::path> FindVoice(std::string_view revision,
                                               std::string_view voice) const;
  absl::Status RemoveVoice(std::string_view revision, std::string_view voice) const;

  CacheLock Lock() const;
  // The rest need the lock, and may throw a filesystem_error.
  void StartWork() const;
  // Stages a link to a blob, or without a checksum to the snapshot's own file.
  void Stage(std::string_view commit, std::string_view file, std::string_view checksum = {}) const;
  // Moves the staged links to blobs into the snapshot, and points the revision to it.
  absl::Status Publish(std::string_view revision, std::string_view commit) const;
  // Removes the work folder, and the blobs that nothing else links to.
  void DiscardWork() const;

 private:
  // The revision's commit, or empty if the cache does not know it.
  std::string CommitOf(std::string_view revision) const;
  std::optional<std::filesystem::path> FindListed(std::string_view revision,
                                                  const Support& support) const;
  std::vector<CachedModel> Models(const Support& support) const;
  std::vector<std::string> RevisionsOf(std::string_view commit) const;
  void RemoveSnapshot(const std::filesystem::path& snapshot) const;
  void RemoveFiles(const std::filesystem::path& snapshot) const;
  void Discard(const std::filesystem::path& links) const;

  std::string id_;
  std::filesystem::path folder_;
};

}  // namespace parley::hub
