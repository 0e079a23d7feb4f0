#include <memory>

#include "base/status_macros.h"
#include "cli/commands.h"
#include "cli/common/fetch.h"

namespace parley::cli {
namespace {

absl::Status Pull(const std::vector<std::string>& sources) {
  for (const std::string& source : sources) {
    if (!source.empty() && IsDefaultSpeechModel(source)) {
      PARLEY_RETURN_IF_ERROR(Pull({kDefaultSpeechParts.begin(), kDefaultSpeechParts.end()}));
      continue;
    }
    PARLEY_ASSIGN_OR_RETURN(const std::filesystem::path folder, FetchModel(source));
    PARLEY_RETURN_IF_ERROR(Print(folder.string() + "\n"));
  }
  return absl::OkStatus();
}

}  // namespace

Command PullCommand() {
  auto sources = std::make_shared<std::vector<std::string>>();
  return {.name = "pull",
          .summary = "Download models into the cache, and print their folders",
          .flags = {Required(
              {"SOURCE", sources.get(),
               "A Vosk name such as vosk-model-small-en-us-0.15, or OWNER/NAME[@REVISION] on the "
               "Hugging Face hub, such as openai/whisper-base, with :VOICE for a Piper voice. "
               "default is the two parts of the "
               "default speech model"})},
          .run = [sources] { return Pull(*sources); }};
}

}  // namespace parley::cli
