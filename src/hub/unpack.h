#pragma once

#include <filesystem>

#include "absl/status/status.h"

namespace parley::hub {

// Unpacks a ZIP archive into a new folder. It makes only plain files and folders, all inside that
// one, with default permissions. Any fault of the archive is INVALID_ARGUMENT. After an error the
// caller removes the folder.
absl::Status Unpack(const std::filesystem::path& zip, const std::filesystem::path& folder);

}  // namespace parley::hub
