#include "cli/common/fetch.h"

#include <unistd.h>

#include <algorithm>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "embedding/encoder_settings.h"
#include "hub/cache_files.h"
#include "hub/repository.h"
#include "hub/safetensors/checkpoint.h"
#include "llm/runtime/architecture.h"
#include "speech/families.h"
#include "synthesis/voice_config.h"
#include "transformer/model_config.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

// A bar on a terminal; elsewhere a log line for each tenth.
class DownloadProgress {
 public:
  ~DownloadProgress() { End(); }

  void Update(uint64_t done, uint64_t total) {
    const uint64_t percent = total == 0 ? 0 : std::min(done, total) * 100 / total;
    const uint64_t step = total == 0 ? done / kBytesPerStepOfUnknown : percent;
    if (shown_ && *shown_ / steps_per_update_ == step / steps_per_update_) return;
    shown_ = step;
    std::string text = absl::StrFormat("%.1f MB", done / 1e6);
    if (total > 0) absl::StrAppendFormat(&text, " of %.1f MB (%d%%)", total / 1e6, percent);
    if (!terminal_) {
      LogInfo(text);
      return;
    }
    namespace option = indicators::option;
    if (!bar_) {
      bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth(40),
                                                       option::Stream(std::cerr));
    }
    bar_->set_option(option::PostfixText(text));
    bar_->set_progress(percent);
  }

  // Leaves the line, so that a message can follow.
  void End() {
    if (bar_ && !bar_->is_completed()) bar_->mark_as_completed();
    bar_.reset();
    shown_.reset();
  }

 private:
  static constexpr uint64_t kBytesPerStepOfUnknown = 1'000'000;

  const bool terminal_ = isatty(STDERR_FILENO) != 0;
  const uint64_t steps_per_update_ = terminal_ ? 1 : 10;
  std::optional<uint64_t> shown_;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

bool IsSpeechCheckpoint(const fs::path& folder) {
  return std::ranges::any_of(speech::CheckpointFamilies(),
                             [&](const auto& family) { return family.recognizes(folder); });
}

std::string SpeechFamilies() {
  return absl::StrJoin(speech::CheckpointFamilies(), " or ",
                       [](std::string* text, const auto& family) { text->append(family.name); });
}

// The loaders read the weights last. So a load that lacks only those has accepted everything else.
absl::Status ButForWeights(const absl::Status& load) {
  return hub::LacksWeights(load) ? absl::OkStatus() : load;
}

absl::Status CheckSpeech(const fs::path& folder, const RecognizerOptions& options) {
  if (IsSpeechCheckpoint(folder)) return ButForWeights(Recognizer::Load(folder, options).status());
  PARLEY_ASSIGN_OR_RETURN(const auto config,
                          transformer::ModelConfig::Read(folder / "config.json"));
  config.Refuse("model_type", "a speech model's must be that of " + SpeechFamilies());
  return config.status();
}

absl::Status CheckAny(const fs::path& folder) {
  if (folder.extension() == ".onnx") return synthesis::VoiceConfig::Read(folder).status();
  if (IsSpeechCheckpoint(folder)) return CheckSpeech(folder, {});
  if (hub::IsFolder(folder / "onnx")) return embedding::CheckEncoderConfig(folder);
  absl::Status status = ButForWeights(Engine::Load(folder, {}).status());
  if (!absl::StrContains(status.message(), "model_type")) return status;
  return Invalid(status.message(), ", or that of ", SpeechFamilies(), "; a sentence encoder needs ",
                 hub::kEncoderGraph);
}

bool IsKnown(const fs::path& folder) {
  if (hub::IsEncoder([&](std::string_view file) { return hub::IsFile(folder / file); })) {
    return embedding::CheckEncoderConfig(folder).ok();
  }
  return IsSpeechCheckpoint(folder) || llm::ReadArchitecture(folder / "config.json").ok();
}

// A Vosk model comes as one archive, so only its name can tell its kind beforehand.
bool IsVoskDownload(std::string_view source) {
  std::error_code ignored;
  return hub::IsVoskName(source) && !fs::exists(source, ignored);
}

absl::StatusOr<fs::path> Fetch(std::string_view source,
                               std::function<absl::Status(const fs::path&)> check) {
  DownloadProgress progress;
  const hub::Observer observer = {
      .on_step =
          [&](std::string_view step) {
            progress.End();
            LogInfo(step);
          },
      .on_bytes = [&](uint64_t done, uint64_t total) { progress.Update(done, total); }};
  return hub::Resolve(source, {std::move(check), IsKnown}, observer);
}

}  // namespace

hub::Support AnyModel() { return {CheckAny, IsKnown}; }

absl::StatusOr<fs::path> FetchModel(std::string_view source) { return Fetch(source, CheckAny); }

absl::StatusOr<fs::path> FetchSpeechModel(std::string_view source,
                                          const RecognizerOptions& options) {
  return Fetch(source, [&](const fs::path& folder) { return CheckSpeech(folder, options); });
}

absl::StatusOr<fs::path> FetchSecondPass(std::string_view source) {
  if (IsVoskDownload(source)) PARLEY_RETURN_IF_ERROR(speech::CheckSecondPass(source));
  return Fetch(source, [](const fs::path& folder) {
    PARLEY_RETURN_IF_ERROR(speech::CheckSecondPass(folder));
    return CheckSpeech(folder, {});
  });
}

absl::StatusOr<fs::path> FetchLanguageModel(std::string_view source, const EngineOptions& options) {
  if (IsVoskDownload(source)) {
    return Invalid(
        source,
        " is a speech model; name a language model, such as HuggingFaceTB/SmolLM2-135M-Instruct");
  }
  return Fetch(source, [&](const fs::path& folder) {
    return ButForWeights(Engine::Load(folder, options).status());
  });
}

}  // namespace parley::cli
