#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/status/status.h"

namespace parley::hub {

struct UnpackLimits {
  uint64_t bytes = uint64_t{64} << 30;
  // Unpacked bytes for each byte of the archive, beyond the first megabyte. Models reach about 4.
  uint64_t expansion = 100;
  int entries = 10'000;
  int depth = 16;
};

// Unpacks a ZIP archive into a new folder. It makes only plain files and folders, all inside that
// one, with default permissions. Any fault of the archive is INVALID_ARGUMENT. After an error the
// caller removes the folder.
absl::Status Unpack(const std::filesystem::path& zip, const std::filesystem::path& folder,
                    const UnpackLimits& limits = {});

}  // namespace parley::hub
