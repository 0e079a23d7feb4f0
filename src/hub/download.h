#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "hub/hub.h"

namespace parley::hub {

class Request;

struct Source {
  std::string url;
  uint64_t max_bytes = 0;
  std::string mirror_variable;  // the environment variable that an error suggests setting
  std::string token;            // may be empty; see Request
  // The caller knows the file's hash, and so notices if it has changed since a part was fetched.
  bool checksummed = false;
  // If set, explains an answer of 401 or 403.
  std::function<absl::Status(const Request&)> explain_refusal;
};

// Downloads an HTTP or HTTPS URL into `file`. A partial file is resumed if it is checksummed, or if
// the server confirms, by the ETag or date in `file`.validator, that it has not changed. A try that
// got further than any before is continued at once, and others as Retries has it. Only one caller
// at a time may use a file.
absl::Status Download(const Source& source, const std::filesystem::path& file,
                      const Observer& observer);

}  // namespace parley::hub
