// The JSON of the output RESULT, which the console's socket and `parley talk` use too.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "parley/transcript.h"
#include "voice/events.h"

namespace parley::serving {

// Both take one or more transcripts.
std::string JoinedText(std::span<const Transcript> transcripts);
std::string ResultJson(std::span<const Transcript> transcripts);

std::string ResultJson(const voice::Event& event);

// Seconds as whole ticks. Rounded down, so that no time lies beyond the audio.
int64_t Ticks(double seconds, int per_second);

}  // namespace parley::serving
