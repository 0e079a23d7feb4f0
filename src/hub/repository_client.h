// The requests to the Hugging Face hub for one repository.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "hub/environment.h"
#include "hub/hub.h"
#include "hub/repository.h"
#include "hub/retries.h"

namespace parley::hub {

class Request;

struct RemoteFile {
  std::string name;
  std::string url;
  std::string checksum;  // the SHA-256 of a large file, or git's SHA-1 of a small one
  uint64_t size = 0;
};

class RepositoryClient {
 public:
  RepositoryClient(const HuggingFace& hub, const std::string& id, const Observer& observer)
      : hub_(hub), id_(id), observer_(observer) {}

  // With `has_fallback`, the caller has a cached copy, so the timeout is short and nothing is
  // retried.
  absl::StatusOr<Listing> List(std::string_view revision, bool has_fallback) const;

  absl::StatusOr<RemoteFile> Describe(std::string_view commit, std::string_view name) const;

  // Downloads into `part`, resuming if it exists. On success it is verified and synced to disk.
  absl::Status Fetch(const RemoteFile& file, const std::filesystem::path& part) const;

 private:
  Failure Explain(const Request& request) const;
  std::string TokenAdvice() const;

  const HuggingFace& hub_;
  const std::string& id_;
  const Observer& observer_;
};

}  // namespace parley::hub
