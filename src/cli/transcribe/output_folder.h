// --output-dir: a file for each recording, which appears whole or not at all.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/common/inputs.h"
#include "cli/transcribe/output_formats.h"

namespace parley::cli {

// Creates the folder, and returns where each input's result belongs. The folder remembers which
// recording has which name, so that a later run never takes one's result for another's. Inputs get
// the same path only if they are the same recording.
absl::StatusOr<std::vector<std::filesystem::path>> AssignOutputFiles(
    const std::filesystem::path& folder, std::span<const Input> inputs, std::string_view extension);

// Writes the document, and creates the folders that lead to it.
absl::Status WriteAtomically(const std::filesystem::path& path, Document& document);

}  // namespace parley::cli
