// What TrellisPruner does, for the layers of one launch.
#include "speech/kaldi/search/gpu/block_algorithms.h"
#include "speech/kaldi/search/gpu/layout.h"

namespace parley::speech::gpu {
namespace {

using nn::gpu::AtomicAdd;
using nn::gpu::AtomicLoad;
using nn::gpu::ThreadBlock;

struct Shared {
  uint32_t changed;
  uint32_t first_word;
  uint32_t nodes;
  uint32_t side_links;
};

// A layer as the search wrote it. Its links are its nodes' and then its side links.
struct FoundLayer {
  PARLEY_KERNEL int links() const { return static_cast<int>(size.nodes + size.side_links); }
  PARLEY_KERNEL bool IsNode(uint32_t link) const { return link < size.nodes; }
  PARLEY_KERNEL bool Has(uint32_t node) const { return node - first_node < size.nodes; }
  PARLEY_KERNEL const uint32_t* Link(uint32_t i) const {
    return words + (IsNode(i) ? i * kLinkWords
                              : size.nodes * kLinkWords + (i - size.nodes) * kSideLinkWords);
  }
  PARLEY_KERNEL uint32_t Target(uint32_t link) const {
    return IsNode(link) ? first_node + link : Link(link)[kLinkWords];
  }

  // A node's marks: the rank of how much worse the best path through it is than the best path to
  // the same token; and its new number.
  PARLEY_KERNEL uint32_t& Excess(uint32_t node) const {
    return words[size.link_words() + (node - first_node)];
  }
  PARLEY_KERNEL uint32_t& Number(uint32_t node) const { return Excess(node + size.nodes); }
  PARLEY_KERNEL float ExcessThrough(uint32_t link) const {
    const float slack = IsNode(link) ? 0 : nn::gpu::FromBits(Link(link)[kLinkWords + 1]);
    return CostOfRank(AtomicLoad(Excess(Target(link)))) + slack;
  }

  uint32_t* words;
  Layer size;
  uint32_t first_node;
};

class StreamPruning {
 public:
  PARLEY_KERNEL StreamPruning(const Batch& batch, size_t index, const ThreadBlock& block,
                              Shared& shared)
      : batch_(batch),
        block_(block),
        shared_(shared),
        layers_(batch.layers + index * batch.max_frames),
        frames_(batch.outcomes[index].frames),
        ends_(batch.new_frontiers + batch.outcomes[index].first_active),
        end_count_(static_cast<int>(batch.outcomes[index].active)),
        first_node_(batch.tasks[index].first_node) {}

  PARLEY_KERNEL void Run() const {
    if (frames_ == 0) return;
    FoundLayer layer = LayerAt(0, first_node_);
    for (int frame = 0; frame < frames_; ++frame) {
      if (frame > 0) layer = LayerAt(frame, layer.first_node + layer.size.nodes);
      block_.For(layer.size.nodes,
                 [&](int i) { layer.Excess(layer.first_node + i) = Rank(nn::gpu::kInfinity); });
    }
    const FoundLayer last = layer;
    block_.For(end_count_, [&](int i) { last.Excess(ends_[i].node) = Rank(0); });
    for (int frame = frames_ - 1; frame >= 0; --frame) {
      const FoundLayer before =
          frame == 0 ? FoundLayer{}
                     : LayerAt(frame - 1, layer.first_node - layers_[frame - 1].nodes);
      SpreadBack(layer, before);
      layer = before;
    }
    uint32_t next_number = first_node_;
    for (int frame = 0; frame < frames_; ++frame) {
      const FoundLayer before = layer;
      layer = LayerAt(frame, frame == 0 ? first_node_ : before.first_node + before.size.nodes);
      const Layer kept = Compact(layer, before, next_number);
      block_.Once([&] { layers_[frame] = kept; });
      next_number += kept.nodes;
    }
    block_.For(end_count_, [&](int i) { ends_[i].node = last.Number(ends_[i].node); });
  }

 private:
  PARLEY_KERNEL FoundLayer LayerAt(int frame, uint32_t first_node) const {
    return {batch_.links + layers_[frame].first_word, layers_[frame], first_node};
  }

  PARLEY_KERNEL bool Keeps(const FoundLayer& layer, int link) const {
    return layer.ExcessThrough(link) <= batch_.options.lattice_beam;
  }

  // Links within the layer come in no order, so it goes round until they change nothing.
  PARLEY_KERNEL void SpreadBack(const FoundLayer& layer, const FoundLayer& before) const {
    do {
      block_.Once([&] { shared_.changed = 0; });
      block_.For(layer.links(), [&](int i) {
        if (!Keeps(layer, i)) return;
        const uint32_t from = layer.Link(i)[0];
        const uint32_t excess = Rank(layer.ExcessThrough(i));
        if (before.Has(from)) nn::gpu::AtomicMin(before.Excess(from), excess);
        if (layer.Has(from) && nn::gpu::AtomicMin(layer.Excess(from), excess) > excess) {
          nn::gpu::AtomicCas(shared_.changed, 0U, 1U);
        }
      });
    } while (shared_.changed != 0);
  }

  PARLEY_KERNEL Layer Compact(const FoundLayer& layer, const FoundLayer& before,
                              uint32_t first_number) const {
    block_.Once([&] { shared_.nodes = shared_.side_links = 0; });
    block_.For(layer.links(), [&](int i) {
      if (!Keeps(layer, i)) return;
      const uint32_t place = AtomicAdd(layer.IsNode(i) ? shared_.nodes : shared_.side_links, 1U);
      if (layer.IsNode(i)) layer.Number(layer.Target(i)) = first_number + place;
    });
    Layer kept{0, shared_.nodes, shared_.side_links};
    block_.Once([&] {
      shared_.first_word =
          AtomicAdd(batch_.totals->kept_words, static_cast<uint32_t>(kept.link_words()));
      shared_.side_links = 0;
    });
    kept.first_word = shared_.first_word;
    block_.For(layer.links(), [&](int i) {
      if (!Keeps(layer, i)) return;
      const uint32_t* link = layer.Link(i);
      const uint32_t target = layer.Number(layer.Target(i));
      uint32_t* to = batch_.kept_links + kept.first_word;
      if (layer.IsNode(i)) {
        to += (target - first_number) * kLinkWords;
      } else {
        to += kept.nodes * kLinkWords + AtomicAdd(shared_.side_links, 1U) * kSideLinkWords;
        to[kLinkWords] = target;
        to[kLinkWords + 1] = link[kLinkWords + 1];
      }
      const uint32_t from = link[0];
      to[0] = layer.Has(from) ? layer.Number(from) : before.Has(from) ? before.Number(from) : from;
      for (uint32_t word = 1; word < kLinkWords; ++word) to[word] = link[word];
    });
    return kept;
  }

  const Batch& batch_;
  const ThreadBlock& block_;
  Shared& shared_;
  Layer* const layers_;
  const int frames_;
  ActiveToken* const ends_;
  const int end_count_;
  const uint32_t first_node_;
};

}  // namespace

void LaunchPruning(nn::gpu::Stream& stream, const Batch& batch, int count) {
  nn::gpu::ForEachBlock<kBlockThreads, Shared>(
      stream, count, [=] PARLEY_KERNEL(int index, const ThreadBlock& block, Shared& shared) {
        StreamPruning(batch, index, block, shared).Run();
      });
}

}  // namespace parley::speech::gpu
