#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::transformer {

// An object of config.json. A key that is null counts as absent. A fault is kept for status(), and
// reading goes on with a harmless value, so that a family reads like a list of facts.
class ModelConfig {
 public:
  static constexpr int kRequired = -1;

  static absl::StatusOr<ModelConfig> Read(const std::filesystem::path& file);

  bool Has(const std::string& key) const { return Find(key) != nullptr; }
  // From 1 to `most`; a fallback of 0 also allows that.
  int Count(const std::string& key, int fallback = kRequired, int most = 1 << 24) const;
  // Above 0.
  double Number(const std::string& key, double fallback = kRequired) const;
  bool Flag(const std::string& key, bool fallback) const;
  std::string Text(const std::string& key, const std::string& fallback) const;
  std::vector<std::string> Texts(const std::string& key) const;
  // A list of whole numbers from 0 to `most`, or of such lists, which are joined.
  std::vector<int> Integers(const std::string& key, int most) const;
  std::vector<double> Numbers(const std::string& key) const;
  std::vector<std::string> Keys() const;
  // Empty if absent.
  ModelConfig Object(const std::string& key) const;

  // Such as Refuse("hidden_act", "must be silu").
  void Refuse(const std::string& key, const std::string& rule) const;
  // The first fault, of any object of the file.
  absl::Status status() const;

 private:
  struct File;

  ModelConfig(std::shared_ptr<File> file, const nlohmann::json* object)
      : file_(std::move(file)), object_(object) {}

  const nlohmann::json* Find(const std::string& key) const;

  std::shared_ptr<File> file_;
  const nlohmann::json* object_;  // may be null
};

}  // namespace parley::transformer
