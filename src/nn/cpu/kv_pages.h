#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "nn/transformer_ops.h"

namespace parley::nn::cpu {

// The positions of one page, for one head of one layer. Neither product of attention sums across
// SIMD lanes, so a lane's kPack numbers lie together.
//
// Reduced keys have 16 bits, since a few of their dimensions can be a hundred times the rest.
// Values have no such outliers.
template <bool kReduced>
struct KvHead {
  using Key = std::conditional_t<kReduced, int16_t, float>;
  using Value = std::conditional_t<kReduced, int8_t, float>;
  static constexpr int kPack = kReduced ? 2 : 1;

  static constexpr int KeySize(int head_size) { return (head_size + kPack - 1) / kPack * kPack; }
  // Whole steps of the widest kernel.
  static constexpr int ValueSize(int head_size) { return (head_size + 63) / 64 * 64; }
  static constexpr size_t Bytes(int head_size) {
    return sizeof(KvHead) +
           kPageTokens * (KeySize(head_size) * sizeof(Key) + ValueSize(head_size) * sizeof(Value));
  }

  // [dimension / kPack][position][dimension % kPack]
  Key* keys() { return reinterpret_cast<Key*>(this + 1); }
  // [position / kPack][dimension][position % kPack]
  Value* values(int head_size) {
    return reinterpret_cast<Value*>(keys() + kPageTokens * KeySize(head_size));
  }

  std::array<float, kPageTokens> key_scales;
  // A value's scale joins its score as a logarithm, so the softmax gives weights for its levels.
  std::array<float, kPageTokens> log2_value_scales;
  std::array<float, kPageTokens> inverse_value_scales;
};

// A page is a KvHead for each [layer][head]. The address space is reserved at once, and memory is
// committed as pages are first written.
class CpuKvPages final : public KvPages {
 public:
  static size_t PageBytes(const KvShape& shape);

  CpuKvPages(const KvShape& shape, int pages);
  CpuKvPages(const CpuKvPages&) = delete;
  CpuKvPages& operator=(const CpuKvPages&) = delete;
  ~CpuKvPages() override;

  const KvShape& shape() const { return shape_; }

  std::byte* Head(int page, int layer, int head) const {
    return memory_ + page * page_bytes_ + (layer * shape_.heads + head) * head_bytes_;
  }

  void Copy(int from, int to) const;

 private:
  const KvShape shape_;
  const size_t head_bytes_;
  const size_t page_bytes_;
  const size_t bytes_;
  std::byte* memory_;
};

}  // namespace parley::nn::cpu
