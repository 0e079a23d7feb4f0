#include "cli/common/default_speech.h"

#include <filesystem>

namespace parley::cli {

bool IsDefaultSpeechModel(std::string_view source) {
  std::error_code ignored;
  return source.empty() ||
         (source == kDefaultSpeechModel && !std::filesystem::exists(source, ignored));
}

}  // namespace parley::cli
