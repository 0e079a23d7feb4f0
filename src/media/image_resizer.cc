#include "media/image_resizer.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace parley::media {
namespace {

constexpr double kLobes = 3;
constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);
constexpr size_t kProductsInStep = 1 << 22;

double Sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double Lanczos(double x) { return std::abs(x) < kLobes ? Sinc(x) * Sinc(x / kLobes) : 0; }

uint8_t ToByte(int32_t sum) { return std::clamp(sum >> kFractionBits, 0, 255); }

}  // namespace

ImageResizer::ImageResizer(const Image& from, ImageSize size)
    : from_(from),
      between_({size.width, from.size().height}),
      to_(size),
      across_(MakeTaps(from.size().width, size.width)),
      down_(MakeTaps(from.size().height, size.height)) {}

std::vector<ImageResizer::Taps> ImageResizer::MakeTaps(int from, int to) {
  const double scale = static_cast<double>(from) / to;
  const double stretch = std::max(scale, 1.0);
  std::vector<Taps> all(to);
  std::vector<double> weights;
  for (int i = 0; i < to; ++i) {
    if (from == to) {
      all[i] = {i, {1 << kFractionBits}};
      continue;
    }
    const double centre = (i + 0.5) * scale;
    const auto nearest = [&](double x) { return std::clamp<int>(std::lround(x), 0, from); };
    all[i].first = nearest(centre - kLobes * stretch);
    weights.clear();
    for (int x = all[i].first, end = nearest(centre + kLobes * stretch); x < end; ++x) {
      weights.push_back(Lanczos((x + 0.5 - centre) / stretch));
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (const double weight : weights) {
      all[i].weights.push_back(std::lround(weight / sum * (1 << kFractionBits)));
    }
  }
  return all;
}

bool ImageResizer::Advance() {
  for (size_t products = 0; products < kProductsInStep;) {
    if (rows_across_ < from_.size().height) {
      products += to_.row_bytes() * across_[across_.size() / 2].weights.size();
      ScaleAcross(rows_across_++);
    } else if (rows_down_ < to_.size().height) {
      products += to_.row_bytes() * down_[rows_down_].weights.size();
      ScaleDown(rows_down_++);
    } else {
      return false;
    }
  }
  return true;
}

void ImageResizer::ScaleAcross(int y) {
  uint8_t* out = between_.Row(y);
  for (const Taps& taps : across_) {
    const uint8_t* in = from_.Row(y) + taps.first * Image::kChannels;
    int32_t red = kHalf;
    int32_t green = kHalf;
    int32_t blue = kHalf;
    for (const int32_t weight : taps.weights) {
      red += weight * *in++;
      green += weight * *in++;
      blue += weight * *in++;
    }
    for (const int32_t sum : {red, green, blue}) *out++ = ToByte(sum);
  }
}

void ImageResizer::ScaleDown(int y) {
  std::vector<int32_t> sums(to_.row_bytes(), kHalf);
  int source = down_[y].first;
  for (const int32_t weight : down_[y].weights) {
    const uint8_t* in = between_.Row(source++);
    for (int32_t& sum : sums) sum += weight * *in++;
  }
  std::ranges::transform(sums, to_.Row(y), ToByte);
}

}  // namespace parley::media
