// The arguments of a Queue's ops for transformers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace parley::nn {

class Buffer;
class Weights;

// x * weights / sqrt(mean(x^2) + epsilon), or nothing without weights. With a bias it is a layer
// norm: x is centred before, and the bias is added after.
struct Norm {
  const Buffer* weights = nullptr;
  float epsilon = 0;
  const Buffer* bias = nullptr;
};

// With a gate, the first half of each tile's outputs gates the second, so the result is half as
// wide. kGeluGate and kGeluTanh have GELU's tanh form, and kGelu the exact one.
enum class Finish { kStore, kAdd, kSiluGate, kGeluGate, kGelu, kGeluTanh };

// Quantized weights get inputs in int8, with a scale for each group of each row.
struct Projection {
  Norm norm;  // of the input
  const Weights* weights = nullptr;
  const Buffer* bias = nullptr;  // padded to whole tiles
  Finish finish = Finish::kStore;
};

inline constexpr int kPageTokens = 16;

struct KvShape {
  int layers = 0;
  int heads = 0;
  int head_size = 0;
  bool half = false;  // 16-bit floats
};

// Pages of keys and values, each for kPageTokens positions of all layers.
class KvPages {
 public:
  virtual ~KvPages() = default;
};

// Consecutive rows of a batch that are consecutive positions of one sequence.
struct Segment {
  int first_row = 0;
  int rows = 0;
  int position = 0;  // of the first row
  // Earlier positions have their keys and values already, or get them from another segment.
  int write_from = 0;
  std::span<const int32_t> pages;  // from position 0
};

// Causal attention, with several query heads for each head of keys and values.
struct Attention {
  KvPages* pages = nullptr;
  int layer = 0;
  int query_heads = 0;
  float scale = 1;
  int window = 0;   // how many positions a query sees; 0 is all
  Norm query_norm;  // of each head
  Norm key_norm;
  // For each row, head_size / 2 cosines and then the sines. They turn the pairs (i, i + head_size /
  // 2). Null turns nothing.
  const Buffer* rotations = nullptr;
  std::span<const Segment> segments;
};

struct MemoryShape {
  int positions = 0;
  int heads = 0;
  int head_size = 0;
  bool quantized = false;  // both products of attention are then in int8, or on a GPU in fp16
};

// Keys and values that are written at once and read by many queries: an encoder's own, or those
// through which a decoder sees the encoder's result.
class Memory {
 public:
  virtual ~Memory() = default;
};

// Receives one head's weights as [row of the reader][position].
struct WatchedHead {
  int head = 0;
  Buffer* to = nullptr;
  size_t start = 0;
};

// Consecutive rows of a batch that see all positions of one memory.
struct MemoryReader {
  int first_row = 0;
  int rows = 0;
  const Memory* memory = nullptr;
  std::span<const WatchedHead> watched;
};

// All memories have the same heads and precision.
struct MemoryAttention {
  float scale = 1;
  std::span<const MemoryReader> readers;
};

}  // namespace parley::nn
