#include "transformer/log_mel.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace parley::transformer {
namespace {

constexpr int kWindow = 400;
constexpr int kFrequencies = kWindow / 2 + 1;
constexpr int kFramesPerStep = 240;
constexpr float kMinLog = -10;
constexpr float kLogRange = 8;  // below the loudest bin

// Slaney's scale: linear to 1 kHz, and logarithmic above.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMel = 15;
double LogStep() { return std::log(6.4) / 27; }

double ToHertz(double mel) {
  return mel < kKneeMel ? mel * kKneeHertz / kKneeMel
                        : kKneeHertz * std::exp(LogStep() * (mel - kKneeMel));
}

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

std::vector<LogMel::Filter> LogMel::MakeFilters(int bins) {
  const double top = kKneeMel + std::log(kSampleRate / 2.0 / kKneeHertz) / LogStep();
  const auto edge = [&](int index) { return ToHertz(top * index / (bins + 1)); };
  std::vector<Filter> filters(bins);
  for (int bin = 0; bin < bins; ++bin) {
    const double low = edge(bin);
    const double middle = edge(bin + 1);
    const double high = edge(bin + 2);
    for (int i = 0; i < kFrequencies; ++i) {
      const double hertz = 1.0 * i * kSampleRate / kWindow;
      const double height =
          std::min((hertz - low) / (middle - low), (high - hertz) / (high - middle));
      if (height <= 0) continue;
      if (filters[bin].weights.empty()) filters[bin].first = i;
      filters[bin].weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
  return filters;
}

// The windowed Fourier transform is a matrix: a cosine and a sine for each frequency. That costs a
// hundredth of the encoder, and runs on any device.
LogMel::LogMel(int bins, const nn::Device& device) : device_(device), filters_(MakeFilters(bins)) {
  nn::TiledMatrix matrix{.outputs = 2 * kFrequencies, .inputs = kWindow};
  transform_bytes_.resize(matrix.bytes());
  std::vector<float> rows(size_t{nn::kTileOutputs} * kWindow);
  constexpr double kTurn = 2 * std::numbers::pi / kWindow;
  for (int tile = 0; tile < matrix.tiles(); ++tile) {
    for (int i = 0; i < std::ssize(rows); ++i) {
      const int output = tile * nn::kTileOutputs + i / kWindow;
      const int sample = i % kWindow;
      const double angle = kTurn * (output / 2 * sample % kWindow);
      const double hann = (1 - std::cos(kTurn * sample)) / 2;
      rows[i] = static_cast<float>(hann * (output % 2 == 0 ? std::cos(angle) : std::sin(angle)));
    }
    matrix.PackTile(rows, &transform_bytes_[tile * matrix.tile_bytes()]);
  }
  matrix.data = transform_bytes_.data();
  transform_ = device.Adopt(matrix);
}

Steps LogMel::Run(nn::Queue& queue, std::span<const float> samples,
                  std::span<float> features) const {
  const int frames = static_cast<int>(features.size() / filters_.size());
  // Later frames see only zeros.
  const int audible = std::min<int>(frames, (samples.size() + kWindow / 2) / kHop + 1);
  const auto signal = device_.Store(Framed(samples, frames * kHop, audible));
  const auto spectra = device_.Allocate(size_t{kFramesPerStep} * 2 * kFrequencies);
  std::vector<float> host(spectra->size());
  std::ranges::fill(features, kMinLog);
  float* feature = features.data();
  float loudest = kMinLog;
  for (int first = 0; first < audible; first += kFramesPerStep) {
    const int rows = std::min(kFramesPerStep, audible - first);
    queue.Project({signal.get(), size_t{1} * first * kHop, rows, kWindow, kHop},
                  {.weights = transform_.get()}, {spectra.get(), 0, rows, 2 * kFrequencies});
    queue.Download(*spectra, 0, host);
    for (int row = 0; row < rows; ++row) {
      for (const Filter& filter : filters_) {
        const float* spectrum = &host[size_t{2} * (row * kFrequencies + filter.first)];
        float power = 0;
        for (const float weight : filter.weights) {
          power += weight * (spectrum[0] * spectrum[0] + spectrum[1] * spectrum[1]);
          spectrum += 2;
        }
        *feature = std::log10(std::clamp(power, 1e-10F, 1e30F));
        loudest = std::max(loudest, *feature++);
      }
    }
    co_yield kPause;
  }
  for (float& value : features) value = (std::max(value, loudest - kLogRange) + 4) / 4;
}

}  // namespace parley::transformer
