#pragma once

#include <functional>
#include <span>
#include <vector>

#include "speech/kaldi/search/frame_search.h"
#include "speech/kaldi/search/trellis.h"

namespace parley::speech {

// The scratch memory of one worker.
struct SearchScratch {
  FrameSearch frame;
  TrellisPruner pruner;
};

// A finished utterance: every path within the lattice beam of the best.
struct RawLattice {
  struct End {
    uint32_t node;
    float cost;
  };

  Trellis trellis;        // node 0 is the start
  std::vector<End> ends;  // the best comes first
  double best_cost = 0;
};

// The search through one utterance of one stream. It borrows its arguments. Not thread-safe.
class LatticeDecoder {
 public:
  // `booster` may be null.
  LatticeDecoder(const Graph& graph, const SearchOptions& options, const Booster* booster,
                 SearchScratch& scratch);

  // Takes a row of `width` scores for each frame. False if the graph has no path that long, in
  // which case only Finish makes sense.
  bool Advance(std::span<const float> scores, int width, SearchScratch& scratch);

  // For a search that runs elsewhere. `add` appends layers to the trellis and replaces the
  // frontier.
  void Extend(SearchScratch& scratch, const std::function<void(Trellis&, Frontier&)>& add);
  const Frontier& frontier() const { return frontier_; }
  uint32_t nodes() const { return static_cast<uint32_t>(trellis_.nodes.size()); }
  // Drops all but the `count` best tokens.
  void KeepBest(size_t count);

  int frames() const { return trellis_.frames(); }

  // Replaces `path` with the links to the best token.
  void BestPath(std::vector<Link>& path) const;

  // How many links at the start of the best path all tokens share.
  size_t SettledLinks() const;

  // How much worse the best path that could end here is than the best of all.
  float FinalRelativeCost() const;

  // If no token is in a final state, they all count as final.
  RawLattice Finish() &&;

 private:
  void PruneIfGrown(SearchScratch& scratch);
  std::vector<float> FinalCosts() const;

  const Graph& graph_;
  const SearchOptions& options_;
  const Booster* booster_;
  Frontier frontier_;
  Trellis trellis_;
  unsigned prunings_ = 0;
  size_t nodes_after_pruning_ = 0;
};

}  // namespace parley::speech
