// Tells whether downloaded files are still as they came.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace parley::hub {

// Flushes the file, and gives a hash of the kind of `like`: git's SHA-1, or SHA-256.
absl::StatusOr<std::string> FlushAndHash(const std::filesystem::path& file, std::string_view like);

// For a failed download: says first which cached file made it necessary, if one did.
absl::Status WithDamage(const absl::Status& failure,
                        const std::optional<std::filesystem::path>& damaged);

// A folder of CRCs, which are quick enough to check at every use. Any number of threads and
// processes may use it at once.
class Checksums {
 public:
  explicit Checksums(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Of all files in `model`, under the model's name.
  absl::Status RecordModel(std::string_view name, const std::filesystem::path& model) const;
  // The first of those that has changed or is gone. A model that has no record has none.
  std::optional<std::filesystem::path> FindDamage(std::string_view name,
                                                  const std::filesystem::path& model) const;
  void ForgetModel(std::string_view name) const;

  // A blob is named after its hash. That is slow to compute, so it decides only where the CRC is
  // not recorded or differs.
  bool IsSoundBlob(const std::filesystem::path& blob) const;
  // For one that is known to have its hash.
  void RecordBlob(const std::filesystem::path& blob) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace parley::hub
