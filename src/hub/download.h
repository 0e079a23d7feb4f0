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
  std::string mirror_variable;  // that an error suggests
  std::string token;            // may be empty; see Request
};

// Fetches an HTTP or HTTPS address into `file`. What an earlier call left there is continued, if
// the server confirms that its file is still the same; `file`.validator keeps what that takes. A
// broken connection is retried for as long as each try gets further. One caller at a time a file.
absl::Status Download(const Source& source, const std::filesystem::path& file,
                      const Observer& observer);

}  // namespace parley::hub
