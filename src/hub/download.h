#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "hub/hub.h"

namespace parley::hub {

// Fetches an HTTP or HTTPS address into `file`. What an earlier call left there is continued, if
// the server confirms that its file is still the same; `file`.validator keeps what that takes. A
// broken connection is retried for as long as each try gets further. One caller at a time a file.
absl::Status Download(const std::string& url, const std::filesystem::path& file, uint64_t max_bytes,
                      const Observer& observer);

}  // namespace parley::hub
