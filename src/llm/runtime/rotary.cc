#include "llm/runtime/rotary.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "absl/strings/str_cat.h"

namespace parley::llm {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// How much of a frequency is divided by the scaling factor, from 0 to 1, given its index.
using Stretch = std::function<double(int index, double frequency)>;

Stretch Llama3(const ModelConfig& parameters) {
  const double trained = parameters.Number("original_max_position_embeddings");
  const double low = parameters.Number("low_freq_factor");
  const double high = parameters.Number("high_freq_factor");
  if (high <= low) parameters.Refuse("high_freq_factor", "must be above low_freq_factor");
  return [=](int, double frequency) {
    return 1 - std::clamp((trained * frequency / kTurn - low) / (high - low), 0.0, 1.0);
  };
}

Stretch Yarn(const ModelConfig& parameters, double theta, int head_size, int context_length) {
  const double trained = parameters.Number("original_max_position_embeddings", context_length);
  const auto index_of = [&](double turns) {
    return head_size * std::log(trained / (turns * kTurn)) / (2 * std::log(theta));
  };
  double low = index_of(parameters.Number("beta_fast", 32));
  double high = index_of(parameters.Number("beta_slow", 1));
  if (parameters.Flag("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::max(std::min(high, head_size - 1.0), low + 0.001);
  if (parameters.Has("mscale_all_dim")) parameters.Refuse("mscale_all_dim", "is not supported");
  return [=](int index, double) { return std::clamp((index - low) / (high - low), 0.0, 1.0); };
}

}  // namespace

Rotary Rotary::Read(const ModelConfig& parameters, double theta, int head_size,
                    int context_length) {
  theta = parameters.Number("rope_theta", theta);
  const char* type_key = parameters.Has("rope_type") ? "rope_type" : "type";
  const std::string type = parameters.Text(type_key, "default");
  const double factor = parameters.Number("factor", 1);
  Rotary rotary;
  // Dynamic scaling starts only past the context length.
  Stretch stretch = [](int, double) { return 0.0; };
  if (type == "linear") {
    stretch = [](int, double) { return 1.0; };
  } else if (type == "llama3") {
    stretch = Llama3(parameters);
  } else if (type == "yarn") {
    stretch = Yarn(parameters, theta, head_size, context_length);
    rotary.context_length = static_cast<int>(std::min<double>(
        factor * parameters.Number("original_max_position_embeddings", 0), ModelConfig::kMaxCount));
    rotary.magnitude =
        parameters.Number("attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
  } else if (type != "default" && type != "dynamic") {
    parameters.Refuse(type_key, "must be default, linear, dynamic, llama3 or yarn");
  }
  for (int i = 0; i < head_size / 2; ++i) {
    const double frequency = std::pow(theta, -2.0 * i / head_size);
    rotary.frequencies.push_back(std::lerp(frequency, frequency / factor, stretch(i, frequency)));
  }
  return rotary;
}

Rotary Rotary::ReadLong(const ModelConfig& parameters, double theta, int size, int trained,
                        int context_length) {
  theta = parameters.Number("rope_theta", theta);
  const auto read = [&](const char* key) {
    const std::vector<double> factors = parameters.Numbers(key);
    if (std::ssize(factors) != size / 2 ||
        !std::ranges::all_of(factors, [](double factor) { return factor > 0; })) {
      parameters.Refuse(key, absl::StrCat("must have ", size / 2, " numbers above 0"));
      return std::vector<float>();
    }
    std::vector<float> scaled(factors.size());
    for (int i = 0; i < size / 2; ++i) scaled[i] = std::pow(theta, -2.0 * i / size) / factors[i];
    return scaled;
  };
  const double factor = parameters.Number("factor", 1.0 * context_length / trained);
  const double usual =
      std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(std::max(trained, 2)));
  return {.frequencies = read("short_factor"),
          .magnitude = static_cast<float>(parameters.Number("attention_factor", usual)),
          .short_context = trained,
          .long_frequencies = read("long_factor")};
}

void Rotary::At(int position, int length, std::span<float> out) const {
  const std::vector<float>& used = IsLong(length) ? long_frequencies : frequencies;
  const size_t pairs = out.size() / 2;
  for (size_t i = 0; i < pairs; ++i) {
    const bool turns = i < used.size();
    const float angle = turns ? static_cast<float>(position) * used[i] : 0;
    out[i] = turns ? magnitude * std::cos(angle) : 1;
    out[i + pairs] = magnitude * std::sin(angle);
  }
}

}  // namespace parley::llm
