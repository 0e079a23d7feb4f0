#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "speech/kaldi/search/graph.h"

namespace parley::speech {

// A whole graph in one array of state blocks. A key is the index of its block, and the start state
// comes first. It borrows the array.
class StaticGraph final : public Graph {
 public:
  static constexpr size_t kHeadSize = sizeof(GraphState) / sizeof(uint32_t);
  static constexpr size_t kArcSize = sizeof(Arc) / sizeof(uint32_t);

  explicit StaticGraph(std::span<const uint32_t> blocks) : blocks_(blocks) {}

  StateKey start() const override;
  std::unique_ptr<GraphReader> NewReader() const override;

 private:
  std::span<const uint32_t> blocks_;
};

// Appends a state's block. It reorders `arcs`.
void AppendStateBlock(float final_cost, std::span<Arc> arcs, std::vector<uint32_t>& blocks);

// The same, after the state's key.
inline constexpr size_t kKeySize = sizeof(StateKey) / sizeof(uint32_t);
void AppendKeyedBlock(StateKey key, float final_cost, std::span<Arc> arcs,
                      std::vector<uint32_t>& blocks);

}  // namespace parley::speech
