// The interface between a decoding graph and the search.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>

namespace parley::speech {

inline constexpr float kInfiniteCost = std::numeric_limits<float>::infinity();

// Names a state. Its meaning is the graph's own, except for one bit that lets the search skip
// states without epsilon arcs unseen.
using StateKey = uint64_t;
inline constexpr StateKey kHasEpsilons = StateKey{1} << 63;

inline uint64_t HashKey(uint64_t key) { return (key ^ (key >> 29)) * 0x9E3779B97F4A7C15; }

#pragma pack(push, 4)
struct ArcLabels {
  static constexpr int kPdfBits = 18;
  static constexpr int kTransitionBits = 22;
  static constexpr int kWordBits = 24;

  uint64_t pdf : kPdfBits;                // the column of the scores
  uint64_t transition : kTransitionBits;  // Kaldi's transition id; 0 on an epsilon arc
  uint64_t word : kWordBits;              // 0 for none
};

struct Arc {
  StateKey next;
  ArcLabels labels;
  float cost;
};
#pragma pack(pop)

// The head of a block of memory that goes on with the state's arcs, so one fetch brings both.
struct GraphState {
  uint32_t emitting_count;
  uint32_t epsilon_count;
  float final_cost;

  // The cheapest first.
  std::span<const Arc> emitting() const {
    return {reinterpret_cast<const Arc*>(this + 1), emitting_count};
  }
  std::span<const Arc> epsilons() const {
    return {emitting().data() + emitting_count, epsilon_count};
  }
};

// One thread's view of a graph. The states that it gives out live as long as it does.
class GraphReader {
 public:
  virtual ~GraphReader() = default;
  // Takes many keys so that their cache misses overlap.
  virtual void Find(std::span<const StateKey> keys, const GraphState** states) = 0;
};

// Thread-safe. It has no cycle of epsilon arcs.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual StateKey start() const = 0;
  // A reader can hold on to memory that the graph has let go, so keep it only for a few frames.
  virtual std::unique_ptr<GraphReader> NewReader() const = 0;
};

}  // namespace parley::speech
