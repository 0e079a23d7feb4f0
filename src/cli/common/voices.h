// The voices of speech output.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "parley/synthesizer.h"

namespace parley::cli {

// Its recordings are in the public domain, unlike those of many voices.
inline constexpr const char* kDefaultVoice = "rhasspy/piper-voices:en_US-ljspeech-medium";

// The .onnx file or the folder of a SOURCE, which is one of those, or OWNER/NAME[@REVISION]:VOICE
// on the hub. A first use downloads that voice.
absl::StatusOr<std::filesystem::path> FetchVoice(std::string_view source);

absl::StatusOr<std::unique_ptr<Synthesizer>> LoadSynthesizer(std::string_view source);

}  // namespace parley::cli
