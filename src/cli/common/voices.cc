#include "cli/common/voices.h"

#include "base/status_macros.h"
#include "cli/common/fetch.h"

namespace parley::cli {

absl::StatusOr<std::filesystem::path> FetchVoice(std::string_view source) {
  if (std::error_code ignored; std::filesystem::exists(source, ignored)) return source;
  if (hub::IsVoiceName(source)) return FetchModel(source);
  return absl::NotFoundError(absl::StrCat(
      "the voice \"", source, "\" is neither a file nor a published name such as ", kDefaultVoice));
}

absl::StatusOr<std::unique_ptr<Synthesizer>> LoadSynthesizer(std::string_view source) {
  PARLEY_ASSIGN_OR_RETURN(const std::filesystem::path path, FetchVoice(source));
  return Synthesizer::Load(path);
}

}  // namespace parley::cli
