// Detects damage to downloaded files, by CRCs in Parley's cache, which are quick enough to check at
// every use. Any number of threads and processes may do so at once.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace parley::hub {

// Syncs the file, and returns its hash of the same kind as `like`: git's SHA-1, or SHA-256.
absl::StatusOr<std::string> FlushAndHash(const std::filesystem::path& file, std::string_view like);

// Prefixes a failed download's error with the damaged file that made it necessary, if any.
absl::Status WithDamage(const absl::Status& failure,
                        const std::optional<std::filesystem::path>& damaged);

// Records the CRCs of all files in `model`, under the model's name.
absl::Status RecordModel(std::string_view name, const std::filesystem::path& model);
// The first recorded file that has changed or is gone. A model without a record counts as intact.
std::optional<std::filesystem::path> FindModelDamage(std::string_view name,
                                                     const std::filesystem::path& model);
void ForgetModel(std::string_view name);

// A blob is named after its hash, which is slow to compute, and so is checked only where the CRC
// is missing or differs.
bool IsIntactBlob(const std::filesystem::path& blob);
// Records the CRC of a blob whose hash has just been verified.
void RecordBlob(const std::filesystem::path& blob);

}  // namespace parley::hub
