// Picks one of a file's several sound tracks.
#pragma once

#include <cstdint>
#include <string>

#include "media/byte_source.h"
#include "media/decoder.h"

namespace parley::media {

// They bound the work: how many tracks are searched for sound, and how many samples of each.
inline constexpr int kMaxSearchedTracks = 8;
inline constexpr int64_t kMaxSearchedSamples = int64_t{1} << 28;

// The number of the main track if it has sound or if none has, and otherwise that of the first that
// has. Reads the source from its start, once for each track that it tries.
int FindTrackWithSound(ByteSource& source, const Tracks& tracks);

// Tells the user which track was taken, and why.
std::string TrackNote(const Tracks& tracks, int taken);

}  // namespace parley::media
