#include "speech/kaldi/search/trellis.h"

#include <algorithm>
#include <utility>

namespace parley::speech {

void Trellis::TraceBack(uint32_t node, std::vector<Link>& path) const {
  path.clear();
  for (; nodes[node].from != kNoNode; node = nodes[node].from) path.push_back(nodes[node]);
  std::ranges::reverse(path);
}

uint32_t Trellis::CommonAncestor(std::span<const uint32_t> ends) const {
  std::vector<uint32_t> current(ends.begin(), ends.end());
  std::vector<uint8_t> seen;
  for (int layer = frames(); current.size() > 1; --layer) {
    if (layer == 0) return 0;
    const uint32_t base = layers[layer - 1].first_node;
    seen.assign(layers[layer].first_node - base, 0);
    size_t kept = 0;
    for (uint32_t node : current) {
      while (nodes[node].labels.transition == 0) node = nodes[node].from;
      node = nodes[node].from;
      current[kept] = node;
      kept += 1 - std::exchange(seen[node - base], 1);
    }
    current.resize(kept);
  }
  return current.front();
}

void TrellisPruner::Prune(Trellis& trellis, int first_layer, std::span<uint32_t> ends,
                          std::span<const float> handicaps, float beam) {
  base_ = trellis.layers[first_layer].first_node;
  beam_ = beam;
  excess_.assign(trellis.nodes.size() - base_, kInfiniteCost);
  for (size_t i = 0; i < ends.size(); ++i) {
    excess_[ends[i] - base_] = handicaps.empty() ? 0 : handicaps[i];
  }
  Trellis::Layer end{static_cast<uint32_t>(trellis.nodes.size()),
                     static_cast<uint32_t>(trellis.side_links.size())};
  for (int layer = trellis.frames(); layer >= first_layer; --layer) {
    SpreadBack(trellis, trellis.layers[layer], end);
    end = trellis.layers[layer];
  }
  Compact(trellis, first_layer);
  for (uint32_t& node : ends) node = Renumber(node);
}

void TrellisPruner::SpreadBack(const Trellis& trellis, Trellis::Layer layer, Trellis::Layer end) {
  // Lowers a node's excess, and with it that of its best predecessors within this layer.
  const auto lower = [&](uint32_t node, float excess) {
    while (node >= base_ && node != kNoNode && excess < excess_[node - base_]) {
      excess_[node - base_] = excess;
      if (node < layer.first_node) break;
      node = trellis.nodes[node].from;
    }
  };
  for (uint32_t node = layer.first_node; node < end.first_node; ++node) {
    if (const float excess = excess_[node - base_]; excess <= beam_) {
      lower(trellis.nodes[node].from, excess);
    }
  }
  // Side links within the layer come in no order, so go round until they change nothing.
  for (bool again = true; again;) {
    again = false;
    for (uint32_t i = layer.first_side_link; i < end.first_side_link; ++i) {
      const SideLink& side = trellis.side_links[i];
      const float excess = excess_[side.to - base_] + side.slack;
      if (excess > beam_) continue;
      const uint32_t from = side.link.from;
      again = again || (from >= layer.first_node && excess < excess_[from - base_]);
      lower(from, excess);
    }
  }
}

uint32_t TrellisPruner::Renumber(uint32_t node) const {
  return node < base_ || node == kNoNode ? node : numbers_[node - base_];
}

void TrellisPruner::Compact(Trellis& trellis, int first_layer) {
  numbers_.resize(excess_.size() + 1);
  uint32_t count = base_;
  for (size_t i = 0; i < excess_.size(); ++i) {
    numbers_[i] = count;
    count += excess_[i] <= beam_ ? 1 : 0;
  }
  numbers_.back() = count;
  for (size_t i = 0; i < excess_.size(); ++i) {
    if (excess_[i] > beam_) continue;
    Link node = trellis.nodes[base_ + i];
    node.from = Renumber(node.from);
    trellis.nodes[numbers_[i]] = node;
  }
  trellis.nodes.resize(count);

  uint32_t read = trellis.layers[first_layer].first_side_link;
  uint32_t written = read;
  for (int layer = first_layer; layer <= trellis.frames(); ++layer) {
    const size_t end = layer == trellis.frames() ? trellis.side_links.size()
                                                 : trellis.layers[layer + 1].first_side_link;
    trellis.layers[layer] = {Renumber(trellis.layers[layer].first_node), written};
    for (; read < end; ++read) {
      SideLink side = trellis.side_links[read];
      if (excess_[side.to - base_] + side.slack > beam_) continue;
      side.link.from = Renumber(side.link.from);
      side.to = Renumber(side.to);
      trellis.side_links[written++] = side;
    }
  }
  trellis.side_links.resize(written);
}

}  // namespace parley::speech
