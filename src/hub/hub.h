// Resolves a model's name to a folder on this machine, and downloads the model if need be.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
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
  // From the variables and the stored token that huggingface_hub reads.
  static HuggingFace FromEnvironment();

  std::filesystem::path cache;  // shared with huggingface_hub
  std::string endpoint;         // without a slash at its end
  std::string token;            // may be empty
  bool offline = false;
};

// The models in the cache folders. Any number of threads and processes may use them at once.
class Hub {
 public:
  // The user's cache folders, and $PARLEY_VOSK_URL or else the site of Vosk's publisher.
  static Hub FromEnvironment();

  // The Vosk model NAME is downloaded from `vosk_url`/NAME.zip.
  Hub(const std::filesystem::path& cache_dir, std::string vosk_url, HuggingFace hugging_face);

  // A SOURCE is a folder, or else a published Vosk name or the hub's OWNER/NAME[@REVISION], which
  // is downloaded unless it is cached and undamaged.
  absl::StatusOr<std::filesystem::path> Resolve(std::string_view source,
                                                const Observer& observer = {}) const;

  // Sorted by name.
  absl::StatusOr<std::vector<CachedModel>> List() const;

  absl::Status Remove(std::string_view name) const;

 private:
  absl::StatusOr<std::filesystem::path> FetchVosk(const std::string& name,
                                                  const Observer& observer) const;
  absl::Status Install(const std::string& name, const Observer& observer) const;

  std::filesystem::path models_;     // finished models only
  std::filesystem::path downloads_;  // a lock file and a work folder for each name
  std::filesystem::path checksums_;
  std::string vosk_url_;
  HuggingFace hugging_face_;
};

}  // namespace parley::hub
