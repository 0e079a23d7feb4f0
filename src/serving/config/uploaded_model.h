#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace parley::serving {

// A client's files, by path within the model's folder, such as "1/model.onnx".
using UploadedFiles = std::map<std::string, std::string>;
// The folder is deleted with the last pointer to it.
using TempFolder = std::shared_ptr<const std::filesystem::path>;

// Writes the files into a new private folder.
absl::StatusOr<TempFolder> WriteUploadedModel(const UploadedFiles& files);

}  // namespace parley::serving
