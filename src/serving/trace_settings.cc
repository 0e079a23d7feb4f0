#include "serving/trace_settings.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"

namespace parley::serving {
namespace {

using Texts = std::vector<std::string>;

absl::Status ReadLevel(const Texts& names, std::optional<TraceLevel>& level) {
  level = names.empty() ? std::nullopt : std::optional(TraceLevel());
  for (const std::string& name : names) {
    if (absl::EqualsIgnoreCase(name, "TIMESTAMPS")) {
      level->timestamps = true;
    } else if (absl::EqualsIgnoreCase(name, "TENSORS")) {
      level->tensors = true;
    } else if (!absl::EqualsIgnoreCase(name, "OFF") || names.size() > 1) {
      return Invalid("trace_level has ", Quote(name),
                     ", but must be OFF alone, or TIMESTAMPS, TENSORS or both");
    }
  }
  return absl::OkStatus();
}

absl::Status ReadNumber(const std::string& key, const Texts& texts, int64_t least,
                        std::optional<int64_t>& number) {
  number.reset();
  if (texts.empty()) return absl::OkStatus();
  if (texts.size() == 1 && absl::SimpleAtoi(texts[0], &number.emplace()) && *number >= least) {
    return absl::OkStatus();
  }
  return Invalid(key, " is ", Quote(texts[0]), ", but must be one whole number from ", least,
                 " up");
}

absl::Status Apply(const std::string& key, const Texts& texts, TraceSettings& settings) {
  if (key == "trace_level") return ReadLevel(texts, settings.level);
  if (key == "trace_rate") return ReadNumber(key, texts, 0, settings.rate);
  if (key == "trace_count") return ReadNumber(key, texts, -1, settings.count);
  if (key == "log_frequency") return ReadNumber(key, texts, 0, settings.log_frequency);
  if (key == "trace_file" || key == "trace_mode") {
    return absl::UnimplementedError(key + " is fixed when the server starts; use --trace-config");
  }
  return Invalid("the trace setting ", Quote(key),
                 " is unknown; there are trace_level, trace_rate, trace_count and log_frequency");
}

}  // namespace

TraceSettings TraceSettings::Defaults() {
  return {.level = TraceLevel(), .rate = 1000, .count = -1, .log_frequency = 0};
}

absl::StatusOr<TraceSettings> TraceSettings::Updated(const TraceSettingTexts& changes) const {
  TraceSettings updated = *this;
  for (const auto& [key, texts] : changes) PARLEY_RETURN_IF_ERROR(Apply(key, texts, updated));
  return updated;
}

TraceSettings TraceSettings::Over(const TraceSettings& fallback) const {
  return {.level = level ? level : fallback.level,
          .rate = rate ? rate : fallback.rate,
          .count = count ? count : fallback.count,
          .log_frequency = log_frequency ? log_frequency : fallback.log_frequency};
}

TraceSettingTexts TraceSettings::ToTexts() const {
  Texts levels;
  if (level->timestamps) levels.emplace_back("TIMESTAMPS");
  if (level->tensors) levels.emplace_back("TENSORS");
  if (levels.empty()) levels.emplace_back("OFF");
  return {{"trace_level", levels},
          {"trace_rate", {absl::StrCat(*rate)}},
          {"trace_count", {absl::StrCat(*count)}},
          {"log_frequency", {absl::StrCat(*log_frequency)}}};
}

}  // namespace parley::serving
