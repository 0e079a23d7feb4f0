#pragma once

#include <cstddef>

#include "nn/transformer_ops.h"

namespace parley::nn::cpu {

// A page is [layer][head], each as keys [dimension][position] and values [position][dimension], so
// that neither product of attention sums across SIMD lanes. The address space is reserved at once,
// and memory is committed as pages are first written.
class CpuKvPages final : public KvPages {
 public:
  // Values are padded to a multiple of this length.
  static constexpr int kValueStep = 64;

  static size_t PageBytes(const KvShape& shape);

  CpuKvPages(const KvShape& shape, int pages);
  CpuKvPages(const CpuKvPages&) = delete;
  CpuKvPages& operator=(const CpuKvPages&) = delete;
  ~CpuKvPages() override;

  const KvShape& shape() const { return shape_; }
  int value_stride() const { return ValueStride(shape_); }

  template <typename Element>
  Element* Keys(int page, int layer, int head) const {
    const size_t start = (size_t{1} * layer * shape_.heads + head) * HeadElements(shape_);
    return reinterpret_cast<Element*>(memory_ + page * page_bytes_) + start;
  }
  template <typename Element>
  Element* Values(int page, int layer, int head) const {
    return Keys<Element>(page, layer, head) + shape_.head_size * kPageTokens;
  }

  void Copy(int from, int to) const;

 private:
  static int ValueStride(const KvShape& shape) {
    return (shape.head_size + kValueStep - 1) / kValueStep * kValueStep;
  }
  static size_t HeadElements(const KvShape& shape) {
    return size_t{kPageTokens} * (shape.head_size + ValueStride(shape));
  }

  const KvShape shape_;
  const size_t page_bytes_;
  const size_t bytes_;
  std::byte* memory_;
};

}  // namespace parley::nn::cpu
