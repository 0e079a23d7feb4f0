// The families of speech models. Recognizer::Load picks one from the table in families.cc.
#pragma once

#include <filesystem>

namespace parley::speech {

// Whether a family claims the folder by its config.json. Any other folder is loaded as Kaldi's.
bool IsSpeechCheckpoint(const std::filesystem::path& folder);

}  // namespace parley::speech
