#include "transformer/model_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"

namespace parley::transformer {
namespace {

constexpr size_t kMaxConfigBytes = 4 << 20;
constexpr double kMaxNumber = 1e30;

template <typename T, typename IsItem>
std::vector<T> ListOf(const ModelConfig& config, const std::string& key,
                      const nlohmann::json* value, IsItem is_item, const char* items) {
  if (value == nullptr) return {};
  if (value->is_array() && std::ranges::all_of(*value, is_item))
    return value->get<std::vector<T>>();
  config.Refuse(key, absl::StrCat("must be a list of ", items));
  return {};
}

}  // namespace

struct ModelConfig::File {
  std::string name;
  nlohmann::json root;
  absl::Status status;
};

absl::StatusOr<ModelConfig> ModelConfig::Read(const std::filesystem::path& file) {
  PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file, kMaxConfigBytes));
  auto read = std::make_shared<File>();
  read->name = file;
  read->root = nlohmann::json::parse(text, nullptr, false, true);
  if (read->root.is_object()) return ModelConfig(read, &read->root);
  return Invalid(read->name, " is no JSON object; repair it, or download the model again");
}

const nlohmann::json* ModelConfig::Find(const std::string& key) const {
  if (object_ == nullptr) return nullptr;
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

int ModelConfig::Count(const std::string& key, int fallback, int most) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr && fallback != kRequired) return fallback;
  const int least = fallback == 0 ? 0 : 1;
  if (value != nullptr && value->is_number_integer() && *value >= least && *value <= most) {
    return value->get<int>();
  }
  Refuse(key, absl::StrCat("must be a whole number from ", least, " to ", most));
  return 1;
}

double ModelConfig::Number(const std::string& key, double fallback) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr && fallback != kRequired) return fallback;
  if (value != nullptr && value->is_number() && *value > 0 && *value < kMaxNumber) {
    return value->get<double>();
  }
  Refuse(key, "must be a number above 0");
  return 1;
}

bool ModelConfig::Flag(const std::string& key, bool fallback) const {
  const nlohmann::json* value = Find(key);
  if (value != nullptr && value->is_boolean()) return value->get<bool>();
  if (value != nullptr) Refuse(key, "must be true or false");
  return fallback;
}

std::string ModelConfig::Text(const std::string& key, const std::string& fallback) const {
  const nlohmann::json* value = Find(key);
  if (value != nullptr && value->is_string()) return value->get<std::string>();
  if (value != nullptr) Refuse(key, "must be a string");
  return fallback;
}

std::vector<std::string> ModelConfig::Texts(const std::string& key) const {
  return ListOf<std::string>(*this, key, Find(key), &nlohmann::json::is_string, "strings");
}

std::vector<int> ModelConfig::Integers(const std::string& key, int most) const {
  std::vector<int> numbers;
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return numbers;
  bool valid = value->is_array();
  for (const nlohmann::json& inner : *value) {
    // To iterate over a number gives that number.
    for (const nlohmann::json& item : inner) {
      if (item.is_null()) continue;  // as in Whisper's forced_decoder_ids
      valid = valid && item.is_number_integer() && item >= 0 && item <= most;
      if (valid) numbers.push_back(item.get<int>());
    }
  }
  if (valid) return numbers;
  Refuse(key, absl::StrCat("must be a list of whole numbers from 0 to ", most));
  return {};
}

std::vector<double> ModelConfig::Numbers(const std::string& key) const {
  return ListOf<double>(*this, key, Find(key), &nlohmann::json::is_number, "numbers");
}

std::vector<std::string> ModelConfig::Keys() const {
  std::vector<std::string> keys;
  if (object_ == nullptr) return keys;
  for (const auto& item : object_->items()) keys.push_back(item.key());
  return keys;
}

ModelConfig ModelConfig::Object(const std::string& key) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr || value->is_object()) return {file_, value};
  Refuse(key, "must be an object");
  return {file_, nullptr};
}

void ModelConfig::Refuse(const std::string& key, const std::string& rule) const {
  constexpr size_t kMaxShown = 80;
  const nlohmann::json* value = Find(key);
  const std::string found = value == nullptr ? "missing"
                            : value->is_primitive()
                                ? value->dump(-1, ' ', true).substr(0, kMaxShown)
                                : absl::StrCat("an ", value->type_name());
  file_->status.Update(Invalid(file_->name, ": ", key, " is ", found, ", but ", rule));
}

void ModelConfig::RefuseQuantized() const {
  for (const char* key : {"quantization_config", "quantization"}) {  // the second is MLX's
    if (Has(key)) Refuse(key, "must be absent: use the original, unquantized checkpoint");
  }
}

absl::Status ModelConfig::status() const { return file_->status; }

std::string ModelTypeOf(const std::filesystem::path& folder) {
  const auto config = ModelConfig::Read(folder / "config.json");
  return config.ok() ? config->Text("model_type", "") : "";
}

}  // namespace parley::transformer
