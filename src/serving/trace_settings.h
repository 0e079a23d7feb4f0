#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::serving {

// Settings as the protocol has them. In an update, an empty list clears a setting.
using TraceSettingTexts = std::map<std::string, std::vector<std::string>>;

struct TraceLevel {
  bool timestamps = false;
  bool tensors = false;

  bool on() const { return timestamps || tensors; }
};

// What is not set falls back: from a model to the server, and from there to the start-up flags.
struct TraceSettings {
  // Sets every field.
  static TraceSettings Defaults();

  // A copy with the changes applied, or an error if any of them is wrong.
  absl::StatusOr<TraceSettings> Updated(const TraceSettingTexts& changes) const;
  TraceSettings Over(const TraceSettings& fallback) const;
  // Needs every field to be set.
  TraceSettingTexts ToTexts() const;

  std::optional<TraceLevel> level;
  std::optional<int64_t> rate;           // one request in this many is traced; 0 is none
  std::optional<int64_t> count;          // traces left; -1 is no limit
  std::optional<int64_t> log_frequency;  // traces in each numbered file; 0 is one file for all
};

}  // namespace parley::serving
