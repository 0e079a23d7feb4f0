#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/findings.h"
#include "serving/model.h"

namespace parley::serving {

// A config.pbtxt, checked as far as that is possible without knowing its back end.
struct ConfigFile {
  ModelSpec spec;
  std::vector<int64_t> versions;  // those that its version policy serves
  Findings findings;
};

// An error only if the file cannot be read or parsed. `versions` are those present, lowest first.
absl::StatusOr<ConfigFile> ReadConfigFile(const std::filesystem::path& path,
                                          std::vector<int64_t> versions);

}  // namespace parley::serving
