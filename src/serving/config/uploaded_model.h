#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace parley::serving {

// A client's files in a private temporary folder, which goes with this object.
class UploadedModel {
 public:
  // By path within the model's folder, such as "1/model.onnx".
  using Files = std::map<std::string, std::string>;

  static absl::StatusOr<std::unique_ptr<UploadedModel>> Write(const Files& files);

  explicit UploadedModel(std::filesystem::path folder) : folder_(std::move(folder)) {}
  UploadedModel(const UploadedModel&) = delete;
  UploadedModel& operator=(const UploadedModel&) = delete;
  ~UploadedModel();

  const std::filesystem::path& folder() const { return folder_; }

 private:
  const std::filesystem::path folder_;
};

}  // namespace parley::serving
