#include "speech/vad/frames.h"

#include <limits>
#include <numeric>

namespace parley::speech {
namespace {

constexpr int kMinPauseFrames = ToFrames(0.25);
// A full span may cost no more than a short one, so a later pause wins over a slightly longer one.
constexpr double kBonusPerFrame = 0.0025;

// The runs of frames that reach kSpeechOffset.
std::vector<Frames> FindRuns(std::span<const float> probabilities) {
  std::vector<Frames> runs;
  for (int frame = 0; frame < std::ssize(probabilities); ++frame) {
    if (probabilities[frame] < kSpeechOffset) continue;
    if (runs.empty() || runs.back().end != frame) runs.push_back({frame, frame});
    ++runs.back().end;
  }
  return runs;
}

int QuietestFrame(std::span<const float> samples, Frames within) {
  constexpr size_t kReach = size_t{2} * kFrameSamples;
  int best = within.begin;
  float lowest = std::numeric_limits<float>::infinity();
  for (int frame = within.begin; frame < within.end; ++frame) {
    const size_t middle = size_t{kFrameSamples} * frame;
    if (middle < kReach || middle + kReach > samples.size()) continue;
    const auto near = samples.subspan(middle - kReach, 2 * kReach);
    const float power = std::transform_reduce(near.begin(), near.end(), near.begin(), 0.0F);
    if (power > lowest) continue;
    lowest = power;
    best = frame;
  }
  return best;
}

}  // namespace

int CountFrames(std::span<const Frames> stretches) {
  int frames = 0;
  for (const Frames stretch : stretches) frames += stretch.size();
  return frames;
}

std::vector<Frames> FindSpeech(std::span<const float> probabilities) {
  const auto onsets = [&](Frames frames) {
    return std::ranges::count_if(probabilities.subspan(frames.begin, frames.size()),
                                 [](float probability) { return probability >= kSpeechOnset; });
  };
  std::vector<Frames> speech;
  for (const Frames run : FindRuns(probabilities)) {
    if (onsets(run) == 0) continue;
    if (speech.empty() || run.begin - speech.back().end >= kMinPauseFrames) speech.push_back(run);
    speech.back().end = run.end;
  }
  std::erase_if(speech, [&](Frames stretch) { return onsets(stretch) < kMinSpeechFrames; });
  return speech;
}

int PlaceToCut(std::span<const float> probabilities, std::span<const float> samples,
               Frames within) {
  int best = -1;
  double longest = 0;
  const std::vector<Frames> runs = FindRuns(probabilities);
  for (size_t i = 0; i < runs.size(); ++i) {
    const Frames pause{runs[i].end, i + 1 < runs.size() ? runs[i + 1].begin
                                                        : static_cast<int>(probabilities.size())};
    const int middle = std::midpoint(pause.begin, pause.end);
    const double length = pause.size() * (1 + kBonusPerFrame * (middle - within.begin));
    if (middle < within.begin || middle >= within.end || pause.size() < 2 || length <= longest)
      continue;
    longest = length;
    best = middle;
  }
  return best >= 0 ? best : QuietestFrame(samples, within);
}

}  // namespace parley::speech
