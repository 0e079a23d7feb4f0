// The families of speech models. Recognizer::Load picks one from the table in families.cc.
#pragma once

#include <filesystem>
#include <vector>

namespace parley::speech {

// A family that claims a folder by its config.json. Any other folder is loaded as Kaldi's.
struct CheckpointFamily {
  const char* name;
  bool (*recognizes)(const std::filesystem::path& folder);
};

std::vector<CheckpointFamily> CheckpointFamilies();

}  // namespace parley::speech
