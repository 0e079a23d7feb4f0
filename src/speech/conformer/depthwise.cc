#include "speech/conformer/depthwise.h"

#include <algorithm>
#include <cmath>

namespace parley::speech::conformer {

Depthwise::Depthwise(transformer::WeightReader& reader, const std::string& name, int channels,
                     const std::vector<int64_t>& kernel, const std::string& batch_norm) {
  constexpr float kEpsilon = 1e-5F;
  std::vector<int64_t> shape = kernel;
  shape.insert(shape.begin(), {channels, 1});
  for (const int64_t size : kernel) taps *= static_cast<int>(size);
  const std::vector<float> stored = reader.Values(name + ".weight", shape);
  std::vector<float> shifts(channels);
  if (reader.Has(name + ".bias")) shifts = reader.Values(name + ".bias", {channels});
  std::vector<float> scales(channels, 1);
  if (!batch_norm.empty()) {
    const auto read = [&](const char* part) {
      return reader.Values(batch_norm + part, {channels});
    };
    const auto gains = read(".weight");
    const auto offsets = read(".bias");
    const auto means = read(".running_mean");
    const auto variances = read(".running_var");
    for (int i = 0; i < channels && reader.ok(); ++i) {
      scales[i] = gains[i] / std::sqrt(std::max(variances[i], 0.0F) + kEpsilon);
      shifts[i] = (shifts[i] - means[i]) * scales[i] + offsets[i];
    }
  }
  std::vector<float> by_tap(stored.size());
  for (size_t i = 0; i < stored.size(); ++i)
    by_tap[i % taps * channels + i / taps] = stored[i] * scales[i / taps];
  weights = reader.device().Store(by_tap);
  bias = reader.device().Store(shifts);
}

}  // namespace parley::speech::conformer
