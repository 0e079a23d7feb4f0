#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "hub/hub.h"

namespace parley::hub {

struct Source {
  std::string url;
  uint64_t max_bytes = 0;
  std::string mirror_variable;  // the environment variable that an error suggests setting
  std::string token;            // may be empty; see Request
};

// Downloads an HTTP or HTTPS URL into `file`. A partial file is resumed if the server confirms, by
// the ETag or date in `file`.validator, that it has not changed. A broken connection is retried for
// as long as each try gets further. Only one caller at a time may use a file.
absl::Status Download(const Source& source, const std::filesystem::path& file,
                      const Observer& observer);

}  // namespace parley::hub
