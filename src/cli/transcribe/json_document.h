#pragma once

#include <memory>

#include "cli/transcribe/output_formats.h"

namespace parley::cli {

// One line for the recording; or if live, one for each result.
std::unique_ptr<Document> CreateJsonDocument(bool live, const Input& input, SpoolFile& spools);

}  // namespace parley::cli
