#include "frontend/metrics/machine.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <limits>
#include <mutex>
#include <numeric>
#include <optional>

namespace parley::frontend {
namespace {

struct CpuTicks {
  double busy = 0;
  double all = 0;
};

std::optional<CpuTicks> ReadCpuTicks() {
  std::ifstream file("/proc/stat");
  std::string name;
  std::array<double, 8> ticks{};  // user, nice, system, idle, iowait, irq, softirq, steal
  file >> name;
  for (double& each : ticks) file >> each;
  if (!file) return std::nullopt;
  const double all = std::accumulate(ticks.begin(), ticks.end(), 0.0);
  return CpuTicks{.busy = all - ticks[3] - ticks[4], .all = all};
}

// The CPUs' busy share since the last measurement, or at first since boot. Scrapes that come close
// together share a measurement, since a few ticks would give noise.
std::optional<double> CpuUtilization() {
  static std::mutex mutex;
  static CpuTicks last;
  static std::chrono::steady_clock::time_point next;
  static std::optional<double> utilization;
  const std::lock_guard lock(mutex);
  const auto now = std::chrono::steady_clock::now();
  if (now < next) return utilization;
  next = now + std::chrono::milliseconds(900);
  if (const auto ticks = ReadCpuTicks(); ticks && ticks->all > last.all) {
    utilization = std::clamp((ticks->busy - last.busy) / (ticks->all - last.all), 0.0, 1.0);
    last = *ticks;
  }
  return utilization;
}

// A size in bytes, from a file with lines such as "MemTotal: 1234 kB".
std::optional<double> ReadBytes(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string name; file >> name;) {
    if (double kilobytes = 0; name == key && file >> kilobytes) return kilobytes * 1024;
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return std::nullopt;
}

std::optional<double> CountDescriptors() {
  std::error_code error;
  double count = -1;  // the listing has one of its own
  for (std::filesystem::directory_iterator at("/proc/self/fd", error), end; !error && at != end;
       at.increment(error)) {
    ++count;
  }
  return error ? std::nullopt : std::optional(count);
}

}  // namespace

void AddMachineMetrics(Exposition& out) {
  const auto add = [&](std::string_view name, std::string_view help, std::optional<double> value) {
    if (value) out.AddGauge(name, help, *value);
  };
  add("nv_cpu_utilization", "Busy share of the machine's CPUs, from 0 to 1", CpuUtilization());
  const auto total = ReadBytes("/proc/meminfo", "MemTotal:");
  const auto available = ReadBytes("/proc/meminfo", "MemAvailable:");
  add("nv_cpu_memory_total_bytes", "Memory of the machine", total);
  if (total && available) {
    add("nv_cpu_memory_used_bytes", "Memory of the machine that is in use", *total - *available);
  }

  out.AddCounter("process_cpu_seconds_total", "User and system CPU time of the server",
                 static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  add("process_resident_memory_bytes", "Resident memory of the server",
      ReadBytes("/proc/self/status", "VmRSS:"));
  add("process_open_fds", "Open file descriptors", CountDescriptors());
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    add("process_max_fds", "Limit on open file descriptors", static_cast<double>(limit.rlim_cur));
  }
}

}  // namespace parley::frontend
