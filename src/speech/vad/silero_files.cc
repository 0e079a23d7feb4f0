#include "speech/vad/silero_files.h"

asm(".pushsection .rodata\n"
    "parley_silero_weights: .incbin \"" PARLEY_SILERO
    "/silero_vad_16k.safetensors\"\n"
    "parley_silero_licence: .incbin \"" PARLEY_SILERO
    "/LICENSE\"\n"
    "parley_silero_end:\n"
    ".popsection");

extern "C" {
// NOLINTBEGIN(readability-identifier-naming, *-avoid-c-arrays): the labels above
[[gnu::visibility("hidden")]] extern const char parley_silero_weights[], parley_silero_licence[],
    parley_silero_end[];
// NOLINTEND(readability-identifier-naming, *-avoid-c-arrays)
}

namespace parley::speech {

std::string_view SileroWeights() { return {parley_silero_weights, parley_silero_licence}; }
std::string_view SileroLicence() { return {parley_silero_licence, parley_silero_end}; }

}  // namespace parley::speech
