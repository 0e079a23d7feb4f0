#include "media/mixer.h"

#include <cmath>
#include <functional>

#include "audio_files.h"
#include "support/random.h"

namespace parley::media {
namespace {

constexpr size_t kRate = 16000;

// `sample` takes a frame's number and a channel's.
std::vector<float> Interleave(int channels, const std::function<float(size_t, int)>& sample) {
  std::vector<float> frames;
  for (size_t i = 0; i < Speech().size(); ++i) {
    for (int channel = 0; channel < channels; ++channel) frames.push_back(sample(i, channel));
  }
  return frames;
}

// Mixes whole and in random pieces, which must give the same.
std::vector<float> Mix(int channels, const std::function<float(size_t, int)>& sample) {
  const std::vector<float> frames = Interleave(channels, sample);
  std::vector<float> whole;
  Mixer(kRate, channels, 1).Mix(frames, whole);
  test::Random random(1);
  Mixer mixer(kRate, channels, 1);
  std::vector<float> pieces;
  for (std::span<const float> rest = frames; !rest.empty();) {
    const size_t count = std::min<size_t>(rest.size(), random.Int(0, 499) * channels);
    mixer.Mix(rest.first(count), pieces);
    rest = rest.subspan(count);
  }
  EXPECT_TRUE(pieces == whole);
  return whole;
}

// The least factor by which the mix holds the speech, over the stretches of 0.2 s that have some.
double WeakestShare(const std::vector<float>& mix) {
  constexpr size_t kStretch = kRate / 5;
  double weakest = INFINITY;
  for (size_t start = 0; start + kStretch <= mix.size(); start += kStretch) {
    double common = 0;
    double energy = 0;
    for (size_t i = start; i < start + kStretch; ++i) {
      common += mix[i] * Speech()[i];
      energy += Speech()[i] * Speech()[i];
    }
    if (energy > kStretch * 1000.0 * 1000) weakest = std::min(weakest, common / energy);
  }
  EXPECT_TRUE(std::isfinite(weakest));
  return weakest;
}

float Other(size_t i) { return Speech()[Speech().size() - 1 - i]; }
// Above the speech, so that it adds nothing to WeakestShare.
float Tone(size_t i) { return i % 2 == 0 ? 10000 : -10000; }

TEST(Mixer, GivesTheMeanOfOrdinaryStereo) {
  const std::vector<std::function<float(size_t)>> right_channels = {
      [](size_t i) { return Speech()[i]; },
      [](size_t i) { return Speech()[i] / 4; },
      [](size_t) { return 0.0F; },
      Other,
      [](size_t i) { return Speech()[i] + Tone(i); },
      [](size_t i) { return i < 3 ? 0 : Speech()[i - 3]; }};  // microphones 6 cm apart
  for (const auto& right : right_channels) {
    const auto mix = Mix(2, [&](size_t i, int c) { return c == 0 ? Speech()[i] : right(i); });
    EXPECT_TRUE(mix == Interleave(1, [&](size_t i, int) { return (Speech()[i] + right(i)) / 2; }))
        << &right - right_channels.data();
  }
}

TEST(Mixer, KeepsSpeechThatIsOutOfPhase) {
  test::Random random(1);
  for (const float noise : {0.0F, 50.0F, 1000.0F}) {
    for (const float right : {-1.0F, -0.7F}) {
      const auto mix = Mix(2, [&](size_t i, int c) {
        return Speech()[i] * (c == 0 ? 1 : right) + random.Real(-noise, noise);
      });
      EXPECT_GT(WeakestShare(mix), 0.5) << noise << " " << right;
    }
  }
}

TEST(Mixer, FollowsThePhaseAsItChanges) {
  for (const size_t period : {kRate, 3 * kRate}) {
    const auto mix = Mix(
        2, [&](size_t i, int c) { return Speech()[i] * (c == 1 && i / period % 2 == 1 ? -1 : 1); });
    EXPECT_GT(WeakestShare(mix), 0.4) << period;
  }
}

TEST(Mixer, KeepsSpeechBesideLouderSoundThatIsOutOfPhase) {
  const auto with_tone = [](size_t i, int c) { return c == 0 ? Tone(i) : c == 1 ? -Tone(i) : 0; };
  const auto both = Mix(2, [&](size_t i, int c) { return with_tone(i, c) + Speech()[i] / 4; });
  EXPECT_GT(WeakestShare(both), 0.08);
  const auto centre =
      Mix(6, [&](size_t i, int c) { return c == 2 ? Speech()[i] : with_tone(i, c); });
  EXPECT_GT(WeakestShare(centre), 0.45);
}

TEST(Mixer, FindsTheOpposedPairAmongManyChannels) {
  const auto mix = Mix(6, [](size_t i, int c) {
    return c == 4 ? Speech()[i] : c == 5 ? -Speech()[i] : c == 0 ? Tone(i) : 0;
  });
  EXPECT_GT(WeakestShare(mix), 0.2);
}

TEST(Mixer, FadesWithoutAClick) {
  // The right channel drifts through every phase.
  const auto mix = Mix(2, [](size_t i, int c) { return 10000 * std::sin((0.05 + c * 2e-4) * i); });
  float steepest = 0;
  float loudest = 0;
  for (size_t i = 1; i < mix.size(); ++i) {
    steepest = std::max(steepest, std::abs(mix[i] - mix[i - 1]));
    if (i > 15500 && i < 15900) loudest = std::max(loudest, mix[i]);  // where they are opposed
  }
  EXPECT_GT(loudest, 9000);
  EXPECT_LT(steepest, 1.1 * 10000 * 0.05);
}

}  // namespace
}  // namespace parley::media
