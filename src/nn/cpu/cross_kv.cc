#include "nn/cpu/cross_kv.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "nn/cpu/cpu_buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/cpu/cross_kv.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "nn/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace parley::nn::cpu::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;
constexpr int kInt8Group = GroupSize(TileFormat::kInt8);

// The weights of one block, as [input][output].
using Block = std::array<float, kInt8Group * kTileOutputs>;

// TiledMatrix::PackTile for one block, a vector of outputs at a time.
void PackInt8(const Block& block, std::byte* out) {
  const Floats d;
  const Words words;
  for (int first = 0; first < kTileOutputs; first += kLanes) {
    const auto weights = [&](int input) HWY_ATTR {
      return hn::LoadU(d, &block[input * kTileOutputs + first]);
    };
    Vector largest = hn::Set(d, 1e-20F);
    for (int input = 0; input < kInt8Group; ++input) {
      largest = hn::Max(largest, hn::Abs(weights(input)));
    }
    const auto scale = hn::ShiftRight<16>(hn::Add(
        hn::BitCast(words, hn::Mul(largest, hn::Set(d, 1.0F / 127))), hn::Set(words, 0xFFFF)));
    const hn::Rebind<uint16_t, Floats> halves;
    hn::StoreU(hn::TruncateTo(halves, scale), halves,
               reinterpret_cast<uint16_t*>(out + LevelBytes(TileFormat::kInt8)) + first);
    const Vector factor = hn::Div(hn::Set(d, 1), hn::BitCast(d, hn::ShiftLeft<16>(scale)));
    for (int quad = 0; quad < kInt8Group / 4; ++quad) {
      auto four = hn::Zero(words);
      for (int i = 3; i >= 0; --i) {
        const auto level =
            hn::NearestInt(hn::MulAdd(weights(4 * quad + i), factor, hn::Set(d, 128)));
        four = hn::Or(hn::ShiftLeft<8>(four), hn::BitCast(words, level));
      }
      hn::StoreU(four, words, reinterpret_cast<uint32_t*>(out) + quad * kTileOutputs + first);
    }
  }
}

void ColumnMeans(const Matrix& matrix, float* means) {
  std::fill_n(means, matrix.width, 0.0F);
  const Vector share = hn::Set(Floats(), 1.0F / static_cast<float>(matrix.rows));
  for (int i = 0; i < matrix.rows; ++i) {
    const float* row = Row(matrix, i).data();
    ForEachPiece(matrix.width, [&](auto piece) HWY_ATTR {
      piece.Store(hn::MulAdd(piece.Load(row), share, piece.Load(means)), means);
    });
  }
}

// fill(block, first output, outputs, first input, inputs) writes a block's weights.
template <typename Fill>
void PackBlock(const TiledMatrix& layout, int tile, int group, std::byte* out, const Fill& fill) {
  const int size = GroupSize(layout.format);
  const int outputs = std::min(kTileOutputs, layout.outputs - tile * kTileOutputs);
  const int inputs = std::min(size, layout.inputs - group * size);
  HWY_ALIGN Block block;  // NOLINT(*-member-init)
  if (outputs < kTileOutputs || inputs < size) block.fill(0);
  fill(block, tile * kTileOutputs, outputs, group * size, inputs);
  out += tile * layout.tile_bytes() + group * BlockBytes(layout.format);
  if (layout.format == TileFormat::kInt8) {
    PackInt8(block, out);
  } else {
    std::memcpy(out, block.data(), LevelBytes(TileFormat::kFp32));
  }
}

// Writes four columns of four rows, minus their means, as four rows of a block.
HWY_INLINE void Transpose4(const float* from, size_t step, const float* means, float* to) {
  const hn::Full128<float> d;
  const auto row = [&](int i) HWY_ATTR {
    return hn::Sub(hn::LoadU(d, from + i * step), hn::LoadU(d, means));
  };
  const auto store = [&](auto even, auto odd, int i) HWY_ATTR {
    hn::StoreU(hn::InterleaveLower(d, even, odd), d, to + i * kTileOutputs);
    hn::StoreU(hn::InterleaveUpper(d, even, odd), d, to + (i + 1) * kTileOutputs);
  };
  const auto first = row(0), second = row(1), third = row(2), fourth = row(3);
  store(hn::InterleaveLower(d, first, third), hn::InterleaveLower(d, second, fourth), 0);
  store(hn::InterleaveUpper(d, first, third), hn::InterleaveUpper(d, second, fourth), 2);
}

void PackKeys(const Matrix& keys, const float* means, int tile, CpuCrossKv& kv) {
  for (int head = 0; head < kv.shape.heads; ++head) {
    const auto fill = [&](Block& block, int position, int positions, int first,
                          int count) HWY_ATTR {
      const int column = head * kv.shape.head_size + first;
      const size_t step = keys.step();
      for (int p = 0; p < positions; ++p) {
        const float* key = &Row(keys, position + p)[column];
        const int whole = p < positions / 4 * 4 ? count / 4 * 4 : 0;
        for (int i = 0; i < whole && p % 4 == 0; i += 4)
          Transpose4(key + i, step, means + column + i, &block[i * kTileOutputs + p]);
        for (int i = whole; i < count; ++i)
          block[i * kTileOutputs + p] = key[i] - means[column + i];
      }
    };
    for (int group = 0; group < kv.keys.groups(); ++group) {
      PackBlock(kv.keys, tile, group, kv.Keys(head), fill);
    }
  }
}

void PackValues(const Matrix& values, int group, CpuCrossKv& kv) {
  for (int head = 0; head < kv.shape.heads; ++head) {
    const auto fill = [&](Block& block, int first, int count, int position,
                          int positions) HWY_ATTR {
      const int column = head * kv.shape.head_size + first;
      const float* means = &kv.value_means[column];
      for (int p = 0; p < positions; ++p) {
        const float* value = &Row(values, position + p)[column];
        ForEachPiece(count, [&](auto piece) HWY_ATTR {
          piece.Store(hn::Sub(piece.Load(value), piece.Load(means)), &block[p * kTileOutputs]);
        });
      }
    };
    for (int tile = 0; tile < kv.values.tiles(); ++tile) {
      PackBlock(kv.values, tile, group, kv.Values(head), fill);
    }
  }
}

void StoreCrossKv(const Matrix& keys, const Matrix& values, CpuCrossKv& kv, Parallel& parallel) {
  std::vector<float> key_means(keys.width);
  parallel.For(2, [&](int part) {
    ColumnMeans(part == 0 ? keys : values, (part == 0 ? key_means : kv.value_means).data());
  });
  const int tiles = kv.keys.tiles();
  parallel.For(tiles + kv.values.groups(), [&](int part) {
    if (part < tiles) {
      PackKeys(keys, key_means.data(), part, kv);
    } else {
      PackValues(values, part - tiles, kv);
    }
  });
}

}  // namespace
}  // namespace parley::nn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace parley::nn::cpu {

HWY_EXPORT(StoreCrossKv);

void StoreCrossKv(const Matrix& keys, const Matrix& values, CpuCrossKv& kv, Parallel& parallel) {
  HWY_DYNAMIC_DISPATCH(StoreCrossKv)(keys, values, kv, parallel);
}

}  // namespace parley::nn::cpu
#endif
