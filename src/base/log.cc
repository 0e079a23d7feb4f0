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
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/utf8.h"

namespace parley {
namespace {

constexpr size_t kMaxIdBytes = 128;

// File names and the like must not break a line or drive the terminal.
std::string Plain(std::string_view text) {
  std::string bytes(text);
  std::ranges::replace_if(bytes, absl::ascii_iscntrl, ' ');
  std::string line;
  MoveCharacters(bytes, line);
  return line;
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::StrReplaceAll(Plain(text), {{"\\", "\\\\"}, {"\"", "\\\""}}),
                      "\"");
}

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
    if (settings.json) {
      logger_.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                          spdlog::pattern_time_type::utc);
    } else if (settings.utc) {
      logger_.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
    } else {
      logger_.set_pattern(isatty(STDERR_FILENO) != 0 ? "%^%l%$: %v"
                                                     : "%Y-%m-%dT%H:%M:%S.%e%z %l: %v");
    }
  }

  bool verbose() const { return verbose_; }

  void Write(spdlog::level::level_enum level, std::string_view message, std::string_view id = {}) {
    id = id.substr(0, kMaxIdBytes);
    std::string line;
    if (settings().json) {
      line = absl::StrCat("\"message\":", Quoted(message));
      if (!id.empty()) absl::StrAppend(&line, ",\"request_id\":", Quoted(id));
    } else {
      line =
          id.empty() ? Plain(message) : absl::StrCat("request ", Quoted(id), ": ", Plain(message));
    }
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

void LogVerbose(std::string_view message, std::string_view request_id) {
  if (LogsVerbosely()) Log::Get().Write(spdlog::level::debug, message, request_id);
}
void LogInfo(std::string_view message) {
  if (GetLogSettings().info) Log::Get().Write(spdlog::level::info, message);
}
void LogWarning(std::string_view message) {
  if (GetLogSettings().warning) Log::Get().Write(spdlog::level::warn, message);
}
void LogError(std::string_view message, std::string_view request_id) {
  if (GetLogSettings().error) Log::Get().Write(spdlog::level::err, message, request_id);
}

}  // namespace parley
