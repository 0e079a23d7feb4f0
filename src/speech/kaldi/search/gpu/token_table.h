#pragma once

#include <cstdint>

#include "speech/kaldi/search/gpu/block_algorithms.h"
#include "speech/kaldi/search/gpu/layout.h"

namespace parley::speech::gpu {

// One frame's tokens, which the threads of a thread block add and improve all at once. The arc
// breaks a tie of costs, so the result does not depend on which thread comes first.
struct TokenTable {
  static constexpr uint32_t kNone = UINT32_MAX;

  // For a thread block's shared memory.
  struct Counts {
    uint32_t tokens;
    uint32_t refused;
  };

  PARLEY_KERNEL static Word64 Pack(const Candidate& candidate) {
    return Word64{Rank(candidate.cost)} << 32 | candidate.arc;
  }
  PARLEY_KERNEL static float CostOf(Word64 packed) { return CostOfRank(packed >> 32); }

  // These three are for the code between a thread block's calls.
  PARLEY_KERNEL int size() const { return static_cast<int>(counts->tokens); }
  PARLEY_KERNEL bool overflowed() const { return counts->refused != 0; }
  PARLEY_KERNEL void Clear(const nn::gpu::ThreadBlock& block) const {
    block.For(size(), [&](int i) { At(i) = {~Word64{0}, kNone, kNone}; });
    block.Once([&] { *counts = {0, 0}; });
  }

  // Tokens 0 to size() - 1, in no order.
  PARLEY_KERNEL Token& At(int i) const { return entries[used[i]]; }
  PARLEY_KERNEL float CostAt(int i) const { return CostOf(At(i).best); }

  // The entry of the state, or kNone. No thread may be adding one.
  PARLEY_KERNEL uint32_t Find(uint32_t state) const {
    for (uint32_t i = Hash(state);; i = (i + 1) & mask) {
      if (entries[i].state == state) return i;
      if (entries[i].state == kNone) return kNone;
    }
  }

  // The entry of the state if this candidate has lowered its cost, or kNone.
  PARLEY_KERNEL uint32_t Relax(uint32_t state, const Candidate& candidate) const {
    const uint32_t i = Claim(state);
    if (i == kNone) return kNone;
    return nn::gpu::AtomicMin(entries[i].best, Pack(candidate)) >> 32 > Rank(candidate.cost)
               ? i
               : kNone;
  }

  PARLEY_KERNEL uint32_t Hash(uint32_t state) const {
    return static_cast<uint32_t>(state * Word64{0x9E3779B97F4A7C15} >> 32) & mask;
  }

  PARLEY_KERNEL uint32_t Claim(uint32_t state) const {
    for (uint32_t i = Hash(state);; i = (i + 1) & mask) {
      uint32_t held = nn::gpu::AtomicLoad(entries[i].state);
      if (held == kNone && nn::gpu::AtomicLoad(counts->tokens) >= capacity) {
        nn::gpu::AtomicCas(counts->refused, 0U, 1U);
        return kNone;
      }
      if (held == kNone) held = nn::gpu::AtomicCas(entries[i].state, kNone, state);
      if (held == kNone) used[nn::gpu::AtomicAdd(counts->tokens, 1U)] = i;
      if (held == kNone || held == state) return i;
    }
  }

  Token* entries;
  uint32_t* used;
  Counts* counts;
  uint32_t mask;
  uint32_t capacity;
};

}  // namespace parley::speech::gpu
