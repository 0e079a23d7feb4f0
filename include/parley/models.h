// Models by their names, which are those of `parley --model`.
//
//   auto recognizer = parley::LoadRecognizer("openai/whisper-base");
//
// A source is a folder, a Vosk name such as vosk-model-small-en-us-0.15, or OWNER/NAME[@REVISION]
// on the Hugging Face hub. A voice is an .onnx file, or OWNER/NAME[@REVISION]:VOICE. The first use
// of a name downloads the model, but one that would not load is refused before its weights come.
// Any number of threads and processes may call these at once.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>

#include "absl/status/statusor.h"
#include "parley/engine.h"
#include "parley/recognizer.h"
#include "parley/synthesizer.h"

namespace parley {

// The source of the default recognizer, and the two that it gives to Recognizer::WithFallback.
inline constexpr const char* kDefaultSpeechModel = "default";
inline constexpr std::array kDefaultSpeechParts{"nvidia/parakeet-tdt-0.6b-v3",
                                                "openai/whisper-base"};
inline constexpr const char* kDefaultSpeechCredit =
    "the default model is Parakeet TDT 0.6B v3 by NVIDIA (CC-BY-4.0), with Whisper base by OpenAI "
    "(Apache-2.0) for other languages";
inline constexpr const char* kDefaultLanguageModel = "HuggingFaceTB/SmolLM2-135M-Instruct";
// Its recordings are in the public domain, unlike those of many voices.
inline constexpr const char* kDefaultVoice = "rhasspy/piper-voices:en_US-ljspeech-medium";

// Whether a source is empty or kDefaultSpeechModel. A folder of that name comes first.
bool IsDefaultSpeechModel(std::string_view source);

// The callbacks run on the calling thread.
struct DownloadObserver {
  std::function<void(std::string_view step)> on_step = [](std::string_view) {};
  // Of the latest step. `total` is 0 where the server does not tell.
  std::function<void(uint64_t done, uint64_t total)> on_bytes = [](uint64_t, uint64_t) {};
  // Ends a download with CANCELLED when its next bytes come. A later call continues it.
  std::stop_token stop;
};

enum class ModelKind { kAny, kSpeech, kSecondPass, kLanguage, kVoice };

// The model's folder, or a voice's file. The default recognizer has none, but its parts do.
absl::StatusOr<std::filesystem::path> FindModel(std::string_view source,
                                                ModelKind kind = ModelKind::kAny,
                                                const DownloadObserver& observer = {});

// In the options, `second_pass` and `draft_model` are sources too.
absl::StatusOr<std::unique_ptr<Recognizer>> LoadRecognizer(
    std::string_view source = kDefaultSpeechModel, RecognizerOptions options = {},
    const DownloadObserver& observer = {});
absl::StatusOr<std::unique_ptr<Engine>> LoadEngine(std::string_view source,
                                                   EngineOptions options = {},
                                                   const DownloadObserver& observer = {});
absl::StatusOr<std::unique_ptr<Synthesizer>> LoadSynthesizer(
    std::string_view source = kDefaultVoice, const DownloadObserver& observer = {});

// Options by the names of `--device` and `--precision`.
absl::StatusOr<DeviceId> ParseDevice(std::string_view name);
absl::StatusOr<Precision> ParsePrecision(std::string_view name);

}  // namespace parley
