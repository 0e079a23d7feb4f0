// The tensors that each kind of model has for Triton's clients, as a spec for a model of that name.
#pragma once

#include <string>
#include <string_view>

#include "serving/model.h"

namespace parley::serving {

// The names that a transport has to treat apart: a bare REST body is the first, and JSON cannot
// carry the second.
inline constexpr std::string_view kAudioInput = "AUDIO";
inline constexpr std::string_view kLatticeOutput = "RAW_LATTICE";

// Those of NVIDIA's Kaldi back end and Parley's own, with chunks of any size.
ModelSpec SpeechSpec(std::string name);
// Those of Triton's vLLM back end and Parley's own.
ModelSpec LanguageSpec(std::string name);
ModelSpec VoiceSpec(std::string name);

}  // namespace parley::serving
