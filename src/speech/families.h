// The families of speech models. Recognizer::Load picks one from the table in families.cc.
#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/status.h"

namespace parley::speech {

// A family that claims a folder by its config.json. Any other folder is loaded as Kaldi's.
struct CheckpointFamily {
  const char* name;
  bool (*recognizes)(const std::filesystem::path& folder);
};

std::vector<CheckpointFamily> CheckpointFamilies();

// An error unless the folder's family can be a second pass.
absl::Status CheckSecondPass(const std::filesystem::path& folder);

}  // namespace parley::speech
