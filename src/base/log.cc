#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "absl/strings/ascii.h"

namespace parley {
namespace {

class Log {
 public:
  // Never destroyed, since threads may log while the program ends.
  static Log& Get() {
    static auto* const log = new Log;
    return *log;
  }

  LogSettings settings() {
    const std::lock_guard lock(mutex_);
    return settings_;
  }

  void Set(const LogSettings& settings) {
    const std::lock_guard lock(mutex_);
    settings_ = settings;
    verbose_ = settings.verbose_level > 0;
    if (settings.utc) {
      logger_.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
    } else {
      logger_.set_pattern(isatty(STDERR_FILENO) != 0 ? "%^%l%$: %v"
                                                     : "%Y-%m-%dT%H:%M:%S.%e%z %l: %v");
    }
  }

  bool verbose() const { return verbose_; }

  void Write(spdlog::level::level_enum level, std::string_view message) {
    // File names and the like must not break a line or drive the terminal.
    std::string line(message);
    std::ranges::replace_if(line, absl::ascii_iscntrl, ' ');
    logger_.log(level, line);
  }

 private:
  Log() {
    logger_.set_level(spdlog::level::debug);
    Set({});
  }

  spdlog::logger logger_{"parley", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
  std::atomic<bool> verbose_ = false;
  std::mutex mutex_;
  LogSettings settings_;  // guarded by mutex_
};

}  // namespace

LogSettings GetLogSettings() { return Log::Get().settings(); }
void SetLogSettings(const LogSettings& settings) { Log::Get().Set(settings); }
bool LogsVerbosely() { return Log::Get().verbose(); }

void LogVerbose(std::string_view message) {
  if (LogsVerbosely()) Log::Get().Write(spdlog::level::debug, message);
}
void LogInfo(std::string_view message) {
  if (GetLogSettings().info) Log::Get().Write(spdlog::level::info, message);
}
void LogWarning(std::string_view message) {
  if (GetLogSettings().warning) Log::Get().Write(spdlog::level::warn, message);
}
void LogError(std::string_view message) {
  if (GetLogSettings().error) Log::Get().Write(spdlog::level::err, message);
}

}  // namespace parley
