#include "speech/conformer/features.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace parley::speech::conformer {
namespace {

constexpr float kMinPower = 0x1p-24F;
constexpr double kMinDeviation = 1e-5;

void Standardize(std::span<float> features, size_t bins) {
  const auto frames = static_cast<double>(features.size()) / static_cast<double>(bins);
  std::vector<double> means(bins);
  std::vector<double> scales(bins);
  const auto for_each = [&](const auto& body) {
    for (size_t start = 0; start < features.size(); start += bins) {
      for (size_t bin = 0; bin < bins; ++bin) body(features[start + bin], means[bin], scales[bin]);
    }
  };
  for_each([&](float value, double& mean, double&) { mean += value; });
  for (double& mean : means) mean /= frames;
  for_each([](float value, double mean, double& squares) {
    squares += (value - mean) * (value - mean);
  });
  for (double& scale : scales)
    scale = 1 / (std::sqrt(scale / std::max(frames - 1, 1.0)) + kMinDeviation);
  for_each([](float& value, double mean, double scale) {
    value = static_cast<float>((value - mean) * scale);
  });
}

}  // namespace

void Signal::Append(std::span<const float> samples, float scale) {
  AppendSilence(samples.size());
  float* next = samples_.data() + samples_.size() - samples.size();
  for (const float sample : samples)
    *next++ = scale * (sample - kPreemphasis * std::exchange(last_, sample));
}

int Signal::frames() const {
  return std::max(0, static_cast<int>(samples_.size()) + kHop - 2 * kHalfWindow) / kHop;
}

Steps Features::Append(nn::Queue& queue, const Signal& signal, int frames,
                       std::vector<float>& features) const {
  const size_t count = size_t{1} * frames * spectrum_.bins();
  features.resize(features.size() + count);
  const std::span<float> added = std::span(features).last(count);
  const auto samples =
      signal.samples().first((frames - 1) * Signal::kHop + 2 * Signal::kHalfWindow);
  for (Steps steps = spectrum_.Run(queue, samples, added); steps.Advance();) co_yield kPause;
  for (float& value : added) value = std::log(std::min(value, 1e30F) + kMinPower);
}

Steps Features::Normalized(nn::Queue& queue, std::span<const float> samples,
                           std::vector<float>& features) const {
  Signal signal;
  signal.Append(samples);
  signal.AppendSilence(Signal::kHalfWindow);
  const int frames = std::max(1, static_cast<int>(samples.size() / Signal::kHop));
  for (Steps steps = Append(queue, signal, frames, features); steps.Advance();) co_yield kPause;
  Standardize(features, spectrum_.bins());
}

}  // namespace parley::speech::conformer
