// The process's log, on standard error. Each message is one line. Thread-safe.
#pragma once

#include <cstdint>
#include <string_view>

namespace parley {

struct LogSettings {
  bool info = true;
  bool warning = true;
  bool error = true;
  uint32_t verbose_level = 0;
  // Times in UTC, also on a terminal. Otherwise they are local, and a terminal gets none.
  bool utc = false;
  // Each line is an object with time, level, message and perhaps request_id.
  bool json = false;
};

LogSettings GetLogSettings();
void SetLogSettings(const LogSettings& settings);

// Cheap, so that a caller can skip composing the message.
bool LogsVerbosely();

void LogVerbose(std::string_view message, std::string_view request_id = {});
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message, std::string_view request_id = {});

}  // namespace parley
