// The tensors that each kind of model has for Triton's clients, as a spec for a model of that name.
#pragma once

#include <string>
#include <string_view>

#include "serving/model.h"

namespace parley::serving {

// Transports treat these two apart: a bare REST body is AUDIO, and JSON cannot carry a lattice.
inline constexpr std::string_view kAudioInput = "AUDIO";
inline constexpr std::string_view kLatticeOutput = "RAW_LATTICE";
// A voice model's answers, as INT16.
inline constexpr const char* kSoundOutput = "audio_output";

// The tensors of NVIDIA's Kaldi back end and Parley's own, with chunks of any size.
ModelSpec SpeechSpec(std::string name);
// The tensors of Triton's vLLM back end and Parley's own.
ModelSpec LanguageSpec(std::string name);
ModelSpec SynthesisSpec(std::string name);
ModelSpec VoiceSpec(std::string name, bool speaks = false);

}  // namespace parley::serving
