// A team takes one stream through all the frames of a step, so a batch is one launch, and the host
// waits for no frame. The steps, and the meaning of the options, are those of FrameSearch.
#include "speech/kaldi/search/gpu/layout.h"
#include "speech/kaldi/search/gpu/team_algorithms.h"
#include "speech/kaldi/search/gpu/token_table.h"

namespace parley::speech::gpu {
namespace {

using nn::gpu::AtomicAdd;
using nn::gpu::AtomicLoad;
using nn::gpu::kInfinity;
using nn::gpu::Max;
using nn::gpu::Min;
using nn::gpu::ThreadBlock;

constexpr uint32_t kNone = TokenTable::kNone;
constexpr uint32_t kWaiting = 0;  // a token's node, while it is in the next wave
// Each takes a quarter off the beam. After these, the tokens that found no room are simply lost.
constexpr int kMaxNarrowings = 24;
// Narrowing starts no further than this above the worst way, however wide the beam is.
constexpr float kEpsilonReach = 10;

struct Shared {
  Sums sums;
  Histogram histogram;
  TokenTable::Counts counts;
  uint32_t best;  // as a rank
  uint32_t ways;
  uint32_t waiting;
  uint32_t nodes;
  uint32_t side_links;
  uint32_t active;
  Word64 reserved;
};

// Each lane has a copy, and all copies stay alike.
class StreamSearch {
 public:
  PARLEY_KERNEL StreamSearch(const Batch& batch, size_t index, const ThreadBlock& block,
                             Shared& shared)
      : batch_(batch),
        graph_(batch.graph),
        options_(batch.options),
        block_(block),
        shared_(shared),
        index_(index),
        frontier_(batch.active + index * batch.token_room()),
        ways_(batch.ways + index * batch.max_ways),
        arcs_before_(batch.numbers + index * Batch::kLists * batch.token_room()),
        wave_(arcs_before_ + batch.token_room()),
        next_wave_(wave_ + batch.token_room()),
        table_{batch.tables + index * batch.table_size, next_wave_ + batch.token_room(),
               &shared.counts, batch.table_size - 1, batch.max_tokens} {}

  PARLEY_KERNEL void Run() {
    const Task task = batch_.tasks[index_];
    outcome_ = {0, 0, 0, 0, task.active, task.beam, true};
    first_node_ = task.first_node;
    block_.Once([&] { shared_.counts = {0, 0}; });
    block_.For(task.active, [&](int i) { frontier_[i] = batch_.frontiers[task.first_active + i]; });
    for (; outcome_.frames < task.frames; ++outcome_.frames) {
      scores_ = task.scores + size_t{1} * outcome_.frames * batch_.width;
      outcome_.alive = FindWays();
      if (!outcome_.alive) break;
      FindTokens();
      const bool committed = Commit();
      table_.Clear(block_);
      if (!committed) break;
    }
    block_.Once([&] { shared_.active = AtomicAdd(batch_.totals->active, outcome_.active); });
    outcome_.first_active = shared_.active;
    block_.For(outcome_.active,
               [&](int i) { batch_.new_frontiers[outcome_.first_active + i] = frontier_[i]; });
    block_.Once([&] { batch_.outcomes[index_] = outcome_; });
  }

 private:
  // Numbers the arcs of `count` states in a row, so that each lane gets as many, whatever the
  // states' degrees. Returns how many they are.
  template <typename Degree>
  PARLEY_KERNEL int LineUp(int count, const Degree& degree) const {
    block_.For(count, [&](int i) { arcs_before_[i] = degree(i); });
    return static_cast<int>(SumBefore(block_, shared_.sums, arcs_before_, count));
  }

  template <typename CostOf>
  PARLEY_KERNEL float Nth(int count, const CostOf& cost_of, int64_t n) const {
    return NthCost(block_, shared_.sums, shared_.histogram, count, cost_of, n);
  }

  PARLEY_KERNEL Way EmittingWay(int n) const {
    const auto from = static_cast<uint32_t>(Owner(arcs_before_, outcome_.active, n));
    const uint32_t arc = graph_.Emitting(frontier_[from].state, n - arcs_before_[from]);
    const float cost = frontier_[from].cost + (graph_.Cost(arc) - scores_[graph_.Pdf(arc)]);
    return {arc, from, cost > -kInfinity ? cost : kInfinity};  // a score may be NaN
  }

  // Lists the emitting arcs that cost less than `limit` and may be within the beam.
  PARLEY_KERNEL void ListWays(int arcs, float limit) const {
    block_.Once([&] { shared_.ways = 0; });
    block_.For(arcs, [&](int n) {
      const Way way = EmittingWay(n);
      const float best = CostOfRank(AtomicLoad(shared_.best));
      if (way.cost < best) nn::gpu::AtomicMin(shared_.best, Rank(way.cost));
      if (way.cost >= limit || way.cost > best + outcome_.beam) return;
      const uint32_t place = AtomicAdd(shared_.ways, 1U);
      if (place < batch_.max_ways) ways_[place] = way;
    });
  }

  // False if no path can take another frame.
  PARLEY_KERNEL bool FindWays() {
    const int arcs =
        LineUp(outcome_.active, [&](int i) { return graph_.EmittingCount(frontier_[i].state); });
    block_.Once([&] { shared_.best = Rank(kInfinity); });
    ListWays(arcs, kInfinity);
    best_ = CostOfRank(shared_.best);
    if (best_ == kInfinity) return false;
    edge_ = Max(Above(best_), best_ + outcome_.beam);
    forced_edge_ = kInfinity;
    // The first pass took arcs before it knew the best.
    if (shared_.ways > batch_.max_ways) ListWays(arcs, edge_);
    if (shared_.ways > batch_.max_ways) {
      const float limit = Nth(arcs, [&](int n) { return EmittingWay(n).cost; }, batch_.max_ways);
      edge_ = forced_edge_ = Max(Above(best_), limit);
      ListWays(arcs, edge_);
    }
    way_count_ = static_cast<int>(Min(shared_.ways, batch_.max_ways));
    return true;
  }

  PARLEY_KERNEL void Relax(const Way& way) const {
    if (way.cost >= cutoff_) return;
    const uint32_t state = graph_.Next(way.arc);
    const uint32_t entry = table_.Relax(state, way);
    if (entry == kNone || (state & kEpsilonBit) == 0) return;
    if (nn::gpu::AtomicCas(table_.entries[entry].node, kNone, kWaiting) == kNone) {
      next_wave_[AtomicAdd(shared_.waiting, 1U)] = entry;
    }
  }

  PARLEY_KERNEL void RelaxWays() const {
    block_.For(way_count_, [&](int i) { Relax(ways_[i]); });
  }

  // Calls visit(way) for the epsilon arcs of those entries of the table.
  template <typename Visit>
  PARLEY_KERNEL void ForEpsilonWays(const uint32_t* entries, int count, const Visit& visit) const {
    const int arcs =
        LineUp(count, [&](int i) { return graph_.EpsilonCount(table_.entries[entries[i]].state); });
    block_.For(arcs, [&](int n) {
      const int i = Owner(arcs_before_, count, n);
      Token& from = table_.entries[entries[i]];
      const uint32_t arc = graph_.Epsilon(AtomicLoad(from.state), n - arcs_before_[i]);
      visit(Way{arc, entries[i], TokenTable::CostOf(AtomicLoad(from.best)) + graph_.Cost(arc)});
    });
  }

  // In waves. A token that improves after its arcs were followed is in the next wave again.
  PARLEY_KERNEL void FollowEpsilons() const {
    while (const int count = static_cast<int>(shared_.waiting)) {
      block_.For(count, [&](int i) {
        wave_[i] = next_wave_[i];
        table_.entries[wave_[i]].node = kNone;
      });
      block_.Once([&] { shared_.waiting = 0; });
      ForEpsilonWays(wave_, count, [&](const Way& way) { Relax(way); });
    }
  }

  // The beam's edge, moved to where somewhat more ways than min_active or max_active are within.
  PARLEY_KERNEL float GuessCutoff() const {
    const auto above = [&](int64_t active) {
      return Above(Nth(way_count_, [&](int i) { return ways_[i].cost; }, 3 * active / 2));
    };
    const float beam_edge = best_ + options_.beam;
    const float wide = edge_ <= beam_edge ? edge_ : Max(beam_edge, above(options_.min_active));
    return Min(edge_, Min(wide, above(options_.max_active)));
  }

  PARLEY_KERNEL void FindTokens() {
    cutoff_ = GuessCutoff();
    block_.Once([&] { shared_.waiting = 0; });
    RelaxWays();
    const int enough = cutoff_ >= best_ + options_.beam ? options_.min_active : options_.max_active;
    if (cutoff_ < edge_ && table_.size() <= enough && !table_.overflowed()) {
      cutoff_ = edge_;
      RelaxWays();
    }
    FollowEpsilons();
    for (int i = 0; table_.overflowed() && i < kMaxNarrowings; ++i) {
      const float worst = block_.Max(
          way_count_, [&](int n) { return ways_[n].cost < cutoff_ ? ways_[n].cost : best_; });
      const float width = Min(cutoff_, worst + kEpsilonReach) - best_;
      cutoff_ = forced_edge_ = Above(best_ + 0.75F * width);
      table_.Clear(block_);
      RelaxWays();
      FollowEpsilons();
    }
  }

  // Returns the highest cost that goes on, and gives the next frame's beam.
  PARLEY_KERNEL float ChooseLimit(float best, float& beam) const {
    const int count = table_.size();
    const auto cost_of = [&](int i) { return table_.CostAt(i); };
    float limit = best + options_.beam;
    const auto within = static_cast<int>(
        block_.Sum(count, [&](int i) { return cost_of(i) <= limit ? 1.0F : 0.0F; }));
    beam = options_.beam;
    if (within <= options_.max_active && within > options_.min_active) return limit;
    limit = Nth(count, cost_of,
                within > options_.max_active ? options_.max_active : options_.min_active);
    beam = limit - best + options_.beam_delta;
    return limit;
  }

  // Calls visit(way, emits, token, is_best) for the ways into kept tokens that the lattice needs.
  template <typename Visit>
  PARLEY_KERNEL void ForLinks(const Visit& visit) const {
    const auto consider = [&](const Way& way, bool emits) {
      const uint32_t entry = way.cost < cutoff_ ? table_.Find(graph_.Next(way.arc)) : kNone;
      if (entry == kNone) return;
      const Token& token = table_.entries[entry];
      const float slack = way.cost - TokenTable::CostOf(token.best);
      if (token.node == kNone || slack < 0 || slack > options_.lattice_beam) return;
      visit(way, emits, token, TokenTable::Pack(way) == token.best);
    };
    block_.For(way_count_, [&](int i) { consider(ways_[i], true); });
    ForEpsilonWays(table_.used, table_.size(), [&](const Way& way) { consider(way, false); });
  }

  PARLEY_KERNEL void WriteLinks(const Layer& layer) const {
    uint32_t* const nodes = batch_.links + layer.first_word;
    block_.Once([&] {
      shared_.side_links = shared_.active = 0;
      batch_.layers[index_ * batch_.max_frames + outcome_.frames] = layer;
    });
    ForLinks([&](const Way& way, bool emits, const Token& token, bool is_best) {
      uint32_t* to = nodes + (token.node - first_node_) * kLinkWords;
      if (!is_best) {
        const uint32_t place = AtomicAdd(shared_.side_links, 1U);
        if (place >= layer.side_links) return;
        to = nodes + layer.nodes * kLinkWords + place * kSideLinkWords;
        to[kLinkWords] = token.node;
        to[kLinkWords + 1] = nn::gpu::BitsOf(way.cost - TokenTable::CostOf(token.best));
      }
      graph_.WriteLink(emits ? frontier_[way.from].node : table_.entries[way.from].node, way.arc,
                       emits ? -scores_[graph_.Pdf(way.arc)] : 0, to);
    });
  }

  // Writes the frame's layer and moves the frontier on. False, with neither done, if there is no
  // room for the layer.
  PARLEY_KERNEL bool Commit() {
    const int count = table_.size();
    const float best = -block_.Max(count, [&](int i) { return -table_.CostAt(i); });
    float beam = 0;
    const float limit = ChooseLimit(best, beam);
    block_.Once([&] { shared_.nodes = shared_.side_links = 0; });
    block_.For(count, [&](int i) {
      Token& token = table_.At(i);
      // One with epsilon arcs may lead to one that goes on.
      if (table_.CostAt(i) > limit && (token.state & kEpsilonBit) == 0) return;
      token.node = first_node_ + AtomicAdd(shared_.nodes, 1U);
    });
    ForLinks([&](const Way&, bool, const Token&, bool is_best) {
      if (!is_best) AtomicAdd(shared_.side_links, 1U);
    });
    const bool loses_links = shared_.side_links > batch_.max_ways;
    Layer layer{0, shared_.nodes, Min(shared_.side_links, batch_.max_ways)};
    const Word64 words = layer.link_words() + Word64{layer.nodes} * kMarkWords;
    block_.Once([&] { shared_.reserved = AtomicAdd(batch_.totals->link_words, words); });
    if (shared_.reserved + words > batch_.link_room) return false;
    layer.first_word = static_cast<uint32_t>(shared_.reserved);
    WriteLinks(layer);

    block_.For(count, [&](int i) {
      if (table_.CostAt(i) > limit) return;
      const Token& token = table_.At(i);
      frontier_[AtomicAdd(shared_.active, 1U)] = {token.state, table_.CostAt(i) - best, token.node};
    });
    outcome_.active = shared_.active;
    outcome_.beam = beam;
    outcome_.gain += best;
    if (loses_links || forced_edge_ < Min(limit, best + options_.beam)) {
      ++outcome_.narrowed_frames;
    }
    first_node_ += layer.nodes;
    return true;
  }

  const Batch& batch_;
  const GraphView& graph_;
  const SearchOptions& options_;
  const ThreadBlock& block_;
  Shared& shared_;
  const size_t index_;
  Active* const frontier_;
  Way* const ways_;
  uint32_t* const arcs_before_;  // of each state that LineUp was given
  uint32_t* const wave_;
  uint32_t* const next_wave_;
  const TokenTable table_;

  Outcome outcome_{};
  uint32_t first_node_ = 0;

  // Of this frame.
  const float* scores_ = nullptr;
  int way_count_ = 0;
  float best_ = 0;         // of the ways
  float edge_ = 0;         // of the beam; all ways below it are listed
  float cutoff_ = 0;       // ways below it have made tokens
  float forced_edge_ = 0;  // to which a full queue has narrowed the beam, or infinity
};

}  // namespace

void LaunchSearch(nn::gpu::Stream& stream, const Batch& batch, int count) {
  nn::gpu::ForEachBlock<kLanes, Shared>(
      stream, count, [=] PARLEY_KERNEL(int index, const ThreadBlock& block, Shared& shared) {
        StreamSearch(batch, index, block, shared).Run();
      });
}

}  // namespace parley::speech::gpu
