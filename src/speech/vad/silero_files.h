// The files of Silero VAD that are built into the program.
#pragma once

#include <string_view>

namespace parley::speech {

std::string_view SileroWeights();  // in the safetensors format
std::string_view SileroLicence();

}  // namespace parley::speech
