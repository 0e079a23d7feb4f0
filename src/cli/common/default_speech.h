// The recognizer that is used if no model is named.
#pragma once

#include <array>
#include <string_view>

namespace parley::cli {

// Its name, as a SOURCE and on a server.
inline constexpr const char* kDefaultSpeechModel = "default";
// The arguments of Recognizer::WithFallback.
inline constexpr std::array kDefaultSpeechParts{"nvidia/parakeet-tdt-0.6b-v3",
                                                "openai/whisper-base"};
inline constexpr const char* kDefaultSpeechCredit =
    "the default model is Parakeet TDT 0.6B v3 by NVIDIA (CC-BY-4.0), with Whisper base by OpenAI "
    "(Apache-2.0) for other languages";

inline constexpr const char* kKaldiFlagsNeedModel =
    "--second-pass, --beam, --lattice-beam and --max-active are for a Kaldi model; name one with "
    "--model";

// Whether a SOURCE is empty or that name. A folder of that name comes first.
bool IsDefaultSpeechModel(std::string_view source);

}  // namespace parley::cli
