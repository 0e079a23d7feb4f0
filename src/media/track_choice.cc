#include "media/track_choice.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"

namespace parley::media {
namespace {

// Sound is louder than dither, and longer than a click.
constexpr float kSoundLevel = 0.001F;  // -60 dBFS
constexpr double kSoundSeconds = 0.1;

bool HasSound(ByteSource& source, int track) {
  Tracks tracks;
  const auto decoder = OpenFfmpegDecoder(source, {.track = track}, tracks);
  if (!decoder.ok()) return false;
  int64_t loud = 0;
  std::vector<float> samples;
  for (int64_t searched = 0; searched < kMaxSearchedSamples; searched += std::ssize(samples)) {
    if (!(*decoder)->Decode(samples).ok() || samples.empty()) break;
    loud += std::ranges::count_if(samples, [](float x) { return std::abs(x) > kSoundLevel; });
    if (loud > kSoundSeconds * (*decoder)->format().sample_rate) return true;
  }
  return false;
}

}  // namespace

int FindTrackWithSound(ByteSource& source, const Tracks& tracks) {
  if (HasSound(source, tracks.main)) return tracks.main;
  for (int track = 1; track <= std::min(tracks.count, kMaxSearchedTracks); ++track) {
    if (track != tracks.main && HasSound(source, track)) return track;
  }
  return tracks.main;
}

std::string TrackNote(const Tracks& tracks, int taken) {
  std::string note =
      absl::StrCat("it has ", tracks.count, " sound tracks; track ", taken, " was taken");
  if (taken == tracks.main) return note;
  return absl::StrCat(note, ", since no sound was found on track ", tracks.main);
}

}  // namespace parley::media
