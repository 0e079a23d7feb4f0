#include "frontend/vosk/control.h"

#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "json/json.h"
#include "serving/parameter_value.h"

namespace parley::frontend::vosk {
namespace {

// The range is checked when the stream opens. Clients send 8000, 48000.0 and "16000".
absl::StatusOr<std::optional<int>> ReadNumber(const Json& config, std::string_view key) {
  const Json* value = Member(config, key);
  if (value == nullptr) return std::nullopt;
  double number = NAN;
  if (value->is_number()) number = value->get<double>();
  if (value->is_string() && !absl::SimpleAtod(value->get<std::string>(), &number)) number = NAN;
  if (number >= 0 && number < 1e9) return static_cast<int>(std::lround(number));
  return Invalid("the config's ", key, " must be a number from 0 up");
}

// Python's truth value, by which vosk-server reads flags.
bool IsTruthy(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value.get<double>() != 0;
  return value.is_string() ? !value.get<std::string>().empty() : !value.empty();
}

absl::StatusOr<Config> ReadConfig(const Json& json) {
  if (!json.is_object()) return Invalid("config must be a JSON object");
  Config config;
  PARLEY_ASSIGN_OR_RETURN(config.sample_rate, ReadNumber(json, "sample_rate"));
  PARLEY_ASSIGN_OR_RETURN(config.alternatives, ReadNumber(json, "max_alternatives"));
  if (const Json* words = Member(json, "words")) config.words = IsTruthy(*words);
  if (const Json* model = Member(json, "model")) {
    if (!model->is_string()) return Invalid("the config's model must be a served model's name");
    config.model = model->get<std::string>();
  }
  if (const Json* language = Member(json, "language")) {
    if (!language->is_string()) return Invalid("the config's language must be a code such as de");
    config.language = language->get<std::string>();
  }
  if (const Json* phrases = Member(json, "phrase_list")) {
    config.phrases = StringsOf(*phrases);
    if (!config.phrases) return Invalid("the config's phrase_list must be a list of strings");
    PARLEY_RETURN_IF_ERROR(CheckJsonSize("phrase_list", JsonText(*phrases).size()));
  }
  return config;
}

// Whether the value changes.
template <typename T>
bool Replace(std::optional<T>& value, std::optional<T>& later) {
  if (!later) return false;
  const bool changes = *later != value.value_or(T());
  value = std::move(later);
  return changes;
}

}  // namespace

bool Config::Add(Config later) {
  bool restarts = later.model.has_value();
  Replace(model, later.model);
  Replace(words, later.words);
  restarts |= Replace(language, later.language);
  restarts |= Replace(sample_rate, later.sample_rate);
  restarts |= Replace(alternatives, later.alternatives);
  restarts |= Replace(phrases, later.phrases);
  return restarts;
}

absl::StatusOr<Control> ParseControl(std::string_view text) {
  PARLEY_ASSIGN_OR_RETURN(const Json message, ParseJsonObject(text, "a text message"));
  if (const Json* config = Member(message, "config")) {
    Control control;
    PARLEY_ASSIGN_OR_RETURN(control.config, ReadConfig(*config));
    return control;
  }
  if (Member(message, "eof") != nullptr) return Control{.kind = Control::Kind::kEof};
  if (Member(message, "reset") != nullptr) return Control{.kind = Control::Kind::kReset};
  return Invalid("a text message must have the key config, eof or reset; send audio as binary");
}

}  // namespace parley::frontend::vosk
