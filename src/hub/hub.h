// Resolves a model's name to a folder on this machine, and downloads the model if need be.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::hub {

// Told how a download goes, on the calling thread.
struct Observer {
  std::function<void(std::string_view step)> on_step = [](std::string_view) {};
  // `total` is 0 where the server does not tell.
  std::function<void(uint64_t done, uint64_t total)> on_bytes = [](uint64_t, uint64_t) {};
  // Waits before a retry, which `on_step` has announced.
  std::function<void(std::chrono::seconds)> sleep = [](std::chrono::seconds time) {
    std::this_thread::sleep_for(time);
  };
  // Ends a download when its next bytes come.
  std::stop_token stop;
};

struct CachedModel {
  std::string name;
  std::filesystem::path folder;
  uint64_t bytes = 0;
  // False for a download that was interrupted or is still running.
  bool complete = true;
};

// What the engines can run, which this layer does not know.
struct Support {
  // Judges a folder that has all of a repository's files but the weights, before those are fetched.
  // A sentence encoder's has the folder onnx/, where its weights will be.
  std::function<absl::Status(const std::filesystem::path&)> check;
  // Whether a snapshot's config.json is that of a model for Parley, and not for another program.
  std::function<bool(const std::filesystem::path&)> recognizes;
};

inline constexpr std::string_view kVoskPrefix = "vosk-model-";
bool IsVoskName(std::string_view name);
// Whether it is OWNER/NAME[@REVISION]:VOICE. For that, Resolve gives the voice's .onnx file, and
// Support::check gets that path while only the .onnx.json exists.
bool IsVoiceName(std::string_view name);

// Any number of threads and processes may call these at once.

// A SOURCE is a folder, or else a published Vosk name or the hub's OWNER/NAME[@REVISION], which is
// downloaded unless it is cached and undamaged.
absl::StatusOr<std::filesystem::path> Resolve(std::string_view source, const Support& support,
                                              const Observer& observer);

// Sorted by name.
absl::StatusOr<std::vector<CachedModel>> ListCached(const Support& support);

// Removes a model that ListCached lists, and of a hub model only the files that Parley reads.
absl::Status RemoveCached(std::string_view name, const Support& support);

}  // namespace parley::hub
