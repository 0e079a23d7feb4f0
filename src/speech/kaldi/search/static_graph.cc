#include "speech/kaldi/search/static_graph.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace parley::speech {
namespace {

class StaticReader final : public GraphReader {
 public:
  explicit StaticReader(const uint32_t* blocks) : blocks_(blocks) {}

  void Find(std::span<const StateKey> keys, const GraphState** states) override {
    for (const StateKey key : keys) {
      const uint32_t* block = blocks_ + (key & ~kHasEpsilons);
      __builtin_prefetch(block);
      __builtin_prefetch(block + 12);
      *states++ = reinterpret_cast<const GraphState*>(block);
    }
  }

 private:
  const uint32_t* blocks_;
};

}  // namespace

StateKey StaticGraph::start() const {
  return reinterpret_cast<const GraphState*>(blocks_.data())->epsilon_count > 0 ? kHasEpsilons : 0;
}

std::unique_ptr<GraphReader> StaticGraph::NewReader() const {
  return std::make_unique<StaticReader>(blocks_.data());
}

void AppendStateBlock(float final_cost, std::span<Arc> arcs, std::vector<uint32_t>& blocks) {
  const auto is_epsilon = [](const Arc& arc) { return arc.labels.transition == 0; };
  std::ranges::sort(arcs, {},
                    [&](const Arc& arc) { return std::pair(is_epsilon(arc), +arc.cost); });
  const size_t epsilons = std::ranges::count_if(arcs, is_epsilon);
  const GraphState head{static_cast<uint32_t>(arcs.size() - epsilons),
                        static_cast<uint32_t>(epsilons), final_cost};
  const size_t start = blocks.size();
  blocks.resize(start + StaticGraph::kHeadSize + arcs.size() * StaticGraph::kArcSize);
  std::memcpy(&blocks[start], &head, sizeof(head));
  if (!arcs.empty()) {
    std::memcpy(&blocks[start + StaticGraph::kHeadSize], arcs.data(), arcs.size_bytes());
  }
}

void AppendKeyedBlock(StateKey key, float final_cost, std::span<Arc> arcs,
                      std::vector<uint32_t>& blocks) {
  blocks.resize(blocks.size() + kKeySize);
  std::memcpy(&blocks[blocks.size() - kKeySize], &key, sizeof(key));
  AppendStateBlock(final_cost, arcs, blocks);
}

}  // namespace parley::speech
