#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::transformer {

// An object of config.json. A key that is null counts as absent. An error is kept for status(), and
// reading goes on with a harmless value, so that callers need no check after each key.
class ModelConfig {
 public:
  static constexpr int kRequired = -1;
  // Bounds on a model's shape, far above any real one, so that no size overflows.
  static constexpr int kMaxCount = 1 << 24;
  static constexpr int kMaxLayers = 1024;
  static constexpr int kMaxWidth = 1 << 18;
  static constexpr int kMaxEncoderWidth = 1 << 14;

  static absl::StatusOr<ModelConfig> Read(const std::filesystem::path& file);

  bool Has(const std::string& key) const { return Find(key) != nullptr; }
  // An integer from 1 to `most`, or from 0 if the fallback is 0.
  int Count(const std::string& key, int fallback = kRequired, int most = kMaxCount) const;
  // A number above 0.
  double Number(const std::string& key, double fallback = kRequired) const;
  bool Flag(const std::string& key, bool fallback) const;
  std::string Text(const std::string& key, const std::string& fallback) const;
  std::vector<std::string> Texts(const std::string& key) const;
  // A list of integers from 0 to `most`. A list of such lists is flattened.
  std::vector<int> Integers(const std::string& key, int most) const;
  std::vector<double> Numbers(const std::string& key) const;
  std::vector<std::string> Keys() const;
  // A nested object, which is empty if the key is absent.
  ModelConfig Object(const std::string& key) const;

  // Records an error, such as Refuse("hidden_act", "must be silu").
  void Refuse(const std::string& key, const std::string& rule) const;
  // Records an error if this is the config of a quantized checkpoint.
  void RefuseQuantized() const;
  // The first error in any object of the file.
  absl::Status status() const;

 private:
  struct File;

  ModelConfig(std::shared_ptr<File> file, const nlohmann::json* object)
      : file_(std::move(file)), object_(object) {}

  const nlohmann::json* Find(const std::string& key) const;

  std::shared_ptr<File> file_;
  const nlohmann::json* object_;  // may be null
};

// The model_type of a checkpoint, or empty if the folder has no readable config.json.
std::string ModelTypeOf(const std::filesystem::path& folder);

}  // namespace parley::transformer
