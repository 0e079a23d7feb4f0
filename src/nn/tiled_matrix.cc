#include "nn/tiled_matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace parley::nn {
namespace {

constexpr int kQuad = 4;
constexpr int kQuadBytes = kQuad * kTileOutputs;
constexpr float kTiny = 1e-20F;

uint16_t ToBfloat16(float value, bool away_from_zero) {
  return (std::bit_cast<uint32_t>(value) + (away_from_zero ? 0xFFFF : 0x8000)) >> 16;
}

// The offset within a block of the byte that holds input `i` of this output.
size_t LevelAt(TileFormat format, int output, int i) {
  const int row = i / (format == TileFormat::kInt4 ? 2 * kQuad : kQuad);
  return row * kQuadBytes + output * kQuad + i % kQuad;
}
int NibbleShift(int i) { return i / kQuad % 2 * 4; }

float Extreme(std::span<const float> weights) {
  return *std::ranges::max_element(weights, {}, [](float w) { return std::abs(w); });
}

uint16_t PackInt8(std::span<const float> weights, int output, uint8_t* levels) {
  std::array<float, kQuad> largest{kTiny};
  for (size_t first = 0; first < weights.size(); first += kQuad) {
    for (int i = 0; i < kQuad; ++i) largest[i] = std::max(largest[i], std::abs(weights[first + i]));
  }
  const uint16_t scale = ToBfloat16(std::ranges::max(largest) / 127, true);
  const float factor = 1 / FromBfloat16(scale);
  for (int first = 0; first < std::ssize(weights); first += kQuad) {
    std::array<uint8_t, kQuad> quad{};
    for (int i = 0; i < kQuad; ++i)
      quad[i] = static_cast<uint8_t>(weights[first + i] * factor + 128.5F);
    std::ranges::copy(quad, levels + LevelAt(TileFormat::kInt8, output, first));
  }
  return scale;
}

// Midpoints between levels are multiples of a half, so a table of those has the nearest level to
// any value within ±127.
int Halves(float value) { return static_cast<int>(value * 2 + 256); }

constexpr auto kIndexByHalves = [] {
  std::array<uint8_t, 512> table{};
  for (int half = 0, index = 0; half < 512; ++half) {
    if (index < 15 && half - 256 >= kInt4Levels[index] + kInt4Levels[index + 1]) ++index;
    table[half] = index;
  }
  return table;
}();
constexpr auto kLevelByHalves = [] {
  std::array<float, kIndexByHalves.size()> table{};
  std::ranges::transform(kIndexByHalves, table.begin(), [](int i) { return kInt4Levels[i]; });
  return table;
}();

// Tries mapping the largest weight to a few levels, each with its least-squares scale.
float BestInt4Scale(std::span<const float> weights) {
  const float extreme = Extreme(weights);
  if (std::abs(extreme) < kTiny) return kTiny;
  constexpr auto kPlaces =
      std::to_array<float>({-72, -67, -63, -60, -57, -54, -50, -40, 44, 48, 53, 58});
  std::array<float, kPlaces.size()> crosses{};
  std::array<float, kPlaces.size()> squares{};
  for (const float weight : weights) {
    std::array<float, kPlaces.size()> levels;  // NOLINT(*-member-init)
    const float share = weight / extreme;
#pragma GCC unroll 16
    for (size_t i = 0; i < kPlaces.size(); ++i)
      levels[i] = kLevelByHalves[Halves(share * kPlaces[i])];
    for (size_t i = 0; i < kPlaces.size(); ++i) {
      crosses[i] += levels[i] * weight;
      squares[i] += levels[i] * levels[i];
    }
  }
  float best_scale = extreme / kInt4Levels[0];
  float best_gain = 0;
  for (size_t i = 0; i < kPlaces.size(); ++i) {
    if (crosses[i] * crosses[i] > best_gain * squares[i]) {
      best_scale = crosses[i] / squares[i];
      best_gain = crosses[i] * best_scale;
    }
  }
  return best_scale;
}

uint16_t PackInt4(std::span<const float> weights, int output, uint8_t* levels) {
  const uint16_t scale = ToBfloat16(BestInt4Scale(weights), false);
  const float factor = 1 / FromBfloat16(scale);
  for (int i = 0; i < std::ssize(weights); ++i) {
    const int index = kIndexByHalves[Halves(std::clamp(weights[i] * factor, -127.0F, 127.0F))];
    levels[LevelAt(TileFormat::kInt4, output, i)] |= index << NibbleShift(i);
  }
  return scale;
}

}  // namespace

void TiledMatrix::PackTile(std::span<const float> rows, std::byte* tile) const {
  const int size = GroupSize(format);
  std::memset(tile, 0, tile_bytes());
  for (int first = 0; first < inputs; first += size, tile += BlockBytes(format)) {
    for (int output = 0; output < kTileOutputs; ++output) {
      std::array<float, GroupSize(TileFormat::kCoarseInt8)> padded;  // NOLINT(*-member-init)
      const int count = std::min(size, inputs - first);
      std::copy_n(&rows[size_t{1} * output * inputs + first], count, padded.begin());
      std::fill_n(padded.begin() + count, size - count, 0.0F);
      if (format == TileFormat::kFp32) {
        auto* floats = reinterpret_cast<float*>(tile);
        for (int i = 0; i < size; ++i) floats[i * kTileOutputs + output] = padded[i];
        continue;
      }
      const auto pack = format == TileFormat::kInt4 ? PackInt4 : PackInt8;
      reinterpret_cast<uint16_t*>(tile + LevelBytes(format))[output] =
          pack(std::span(padded).first(size), output, reinterpret_cast<uint8_t*>(tile));
    }
  }
}

void TiledMatrix::UnpackRow(int output, std::span<float> row) const {
  const int size = GroupSize(format);
  const std::byte* block = data + output / kTileOutputs * tile_bytes();
  output %= kTileOutputs;
  for (int first = 0; first < inputs; first += size, block += BlockBytes(format)) {
    const auto* levels = reinterpret_cast<const uint8_t*>(block);
    const auto* scales = reinterpret_cast<const uint16_t*>(block + LevelBytes(format));
    for (int i = 0; i < std::min(size, inputs - first); ++i) {
      if (format == TileFormat::kFp32) {
        row[first + i] = reinterpret_cast<const float*>(block)[i * kTileOutputs + output];
        continue;
      }
      const int byte = levels[LevelAt(format, output, i)];
      const int level =
          format == TileFormat::kInt4 ? kInt4Levels[byte >> NibbleShift(i) & 15] : byte - 128;
      row[first + i] = static_cast<float>(level) * FromBfloat16(scales[output]);
    }
  }
}

}  // namespace parley::nn
