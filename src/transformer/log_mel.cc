#include "transformer/log_mel.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace parley::transformer {
namespace {

constexpr int kWindow = MelSpectrum::kWindow;
constexpr float kMinLog = -10;
constexpr float kLogRange = 8;  // below the loudest bin

// The samples that `frames` frames see, mirrored at both ends of the `length` padded samples.
std::vector<float> Framed(std::span<const float> samples, int length, int frames) {
  std::vector<float> framed(size_t{1} * frames * LogMel::kHop + kWindow);
  for (int i = 0; i < std::ssize(framed); ++i) {
    const int at = std::abs(i - kWindow / 2);
    const int mirrored = at < length ? at : 2 * (length - 1) - at;
    if (mirrored >= 0 && mirrored < std::ssize(samples)) framed[i] = samples[mirrored];
  }
  return framed;
}

}  // namespace

Steps LogMel::Run(nn::Queue& queue, std::span<const float> samples,
                  std::span<float> features) const {
  const int frames = static_cast<int>(features.size() / spectrum_.bins());
  // Later frames see only zeros.
  const int audible = std::min<int>(frames, (samples.size() + kWindow / 2) / kHop + 1);
  const std::vector<float> signal = Framed(samples, frames * kHop, audible);
  const std::span<float> powers = features.first(size_t{1} * audible * spectrum_.bins());
  std::ranges::fill(features, kMinLog);
  for (Steps steps = spectrum_.Run(queue, signal, powers); steps.Advance();) co_yield kPause;
  float loudest = kMinLog;
  for (float& value : powers) {
    value = std::log10(std::clamp(value, 1e-10F, 1e30F));
    loudest = std::max(loudest, value);
  }
  for (float& value : features) value = (std::max(value, loudest - kLogRange) + 4) / 4;
}

}  // namespace parley::transformer
