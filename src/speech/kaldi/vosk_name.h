// Kaldi's files do not record their language, but the name of a Vosk model does.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace parley::speech {

// RecognizerInfo::languages for the model that has this final.mdl: {"en", "en-US"} within
// vosk-model-small-en-us-0.15, or behind a link to that. Empty if no name tells.
std::vector<std::string> LanguagesByVoskName(const std::filesystem::path& acoustic_model);

}  // namespace parley::speech
