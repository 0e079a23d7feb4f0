// Resolves a model's name to a folder on this machine, and downloads the model if need be.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace parley::hub {

// Told how a download goes, on the calling thread.
struct Observer {
  std::function<void(std::string_view step)> on_step = [](std::string_view) {};
  // `total` is 0 where the server does not tell.
  std::function<void(uint64_t done, uint64_t total)> on_bytes = [](uint64_t, uint64_t) {};
};

struct CachedModel {
  std::string name;
  std::filesystem::path folder;
  uint64_t bytes = 0;
  // False for a download that was interrupted or is still running.
  bool complete = true;
};

// How to reach the Hugging Face hub.
struct HuggingFace {
  std::filesystem::path cache;  // shared with huggingface_hub
  std::string endpoint;         // without a slash at its end
  std::string token;            // may be empty
  bool offline = false;
};

// Any number of threads and processes may call these at once.

// A SOURCE is a folder, or else a published Vosk name or the hub's OWNER/NAME[@REVISION], which is
// downloaded unless it is cached and undamaged.
absl::StatusOr<std::filesystem::path> Resolve(std::string_view source, const Observer& observer);

// Sorted by name.
absl::StatusOr<std::vector<CachedModel>> ListCached();

absl::Status RemoveCached(std::string_view name);

}  // namespace parley::hub
