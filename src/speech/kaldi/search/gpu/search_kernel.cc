// A thread block takes one stream through all the frames of a step, so a batch is one launch, and
// the host waits for no frame. The steps, and the meaning of the options, are those of FrameSearch.
#include "speech/kaldi/search/gpu/block_algorithms.h"
#include "speech/kaldi/search/gpu/layout.h"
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
// A narrowing takes a quarter off the beam. After these, the tokens that found no room are lost.
constexpr int kMaxNarrowings = 24;
// Narrowing starts no further than this above the worst candidate, however wide the beam is.
constexpr float kEpsilonReach = 10;

struct Shared {
  Sums sums;
  Histogram histogram;
  TokenTable::Counts counts;
  uint32_t best;  // as a rank
  uint32_t candidates;
  uint32_t waiting;
  uint32_t nodes;
  uint32_t side_links;
  uint32_t active;
  Word64 reserved;
};

// Each thread has a copy, and all copies stay alike.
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
        candidates_(batch.candidates + index * batch.max_candidates),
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
      outcome_.alive = FindCandidates();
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
  // Numbers the arcs of `count` states in a row, so that each thread gets as many, whatever the
  // states' degrees. Returns how many they are.
  template <typename Degree>
  PARLEY_KERNEL int NumberArcs(int count, const Degree& degree) const {
    block_.For(count, [&](int i) { arcs_before_[i] = degree(i); });
    return static_cast<int>(ExclusiveScan(block_, shared_.sums, arcs_before_, count));
  }

  template <typename CostOf>
  PARLEY_KERNEL float Nth(int count, const CostOf& cost_of, int64_t n) const {
    return NthCost(block_, shared_.sums, shared_.histogram, count, cost_of, n);
  }

  PARLEY_KERNEL Candidate EmittingCandidate(int n) const {
    const auto from = static_cast<uint32_t>(FindInSums(arcs_before_, outcome_.active, n));
    const uint32_t arc = graph_.Emitting(frontier_[from].state, n - arcs_before_[from]);
    const float cost = frontier_[from].cost + (graph_.Cost(arc) - scores_[graph_.Pdf(arc)]);
    return {arc, from, cost > -kInfinity ? cost : kInfinity};  // a score may be NaN
  }

  // Lists the emitting arcs that cost less than `limit` and may be within the beam.
  PARLEY_KERNEL void ListCandidates(int arcs, float limit) const {
    block_.Once([&] { shared_.candidates = 0; });
    block_.For(arcs, [&](int n) {
      const Candidate candidate = EmittingCandidate(n);
      const float best = CostOfRank(AtomicLoad(shared_.best));
      if (candidate.cost < best) nn::gpu::AtomicMin(shared_.best, Rank(candidate.cost));
      if (candidate.cost >= limit || candidate.cost > best + outcome_.beam) return;
      const uint32_t place = AtomicAdd(shared_.candidates, 1U);
      if (place < batch_.max_candidates) candidates_[place] = candidate;
    });
  }

  // False if no path can take another frame.
  PARLEY_KERNEL bool FindCandidates() {
    const int arcs = NumberArcs(outcome_.active,
                                [&](int i) { return graph_.EmittingCount(frontier_[i].state); });
    block_.Once([&] { shared_.best = Rank(kInfinity); });
    ListCandidates(arcs, kInfinity);
    best_ = CostOfRank(shared_.best);
    if (best_ == kInfinity) return false;
    edge_ = Max(Above(best_), best_ + outcome_.beam);
    forced_edge_ = kInfinity;
    // The first pass took arcs before it knew the best.
    if (shared_.candidates > batch_.max_candidates) ListCandidates(arcs, edge_);
    if (shared_.candidates > batch_.max_candidates) {
      const float limit =
          Nth(arcs, [&](int n) { return EmittingCandidate(n).cost; }, batch_.max_candidates);
      edge_ = forced_edge_ = Max(Above(best_), limit);
      ListCandidates(arcs, edge_);
    }
    candidate_count_ = static_cast<int>(Min(shared_.candidates, batch_.max_candidates));
    return true;
  }

  PARLEY_KERNEL void Relax(const Candidate& candidate) const {
    if (candidate.cost >= cutoff_) return;
    const uint32_t state = graph_.Next(candidate.arc);
    const uint32_t entry = table_.Relax(state, candidate);
    if (entry == kNone || (state & kEpsilonBit) == 0) return;
    if (nn::gpu::AtomicCas(table_.entries[entry].node, kNone, kWaiting) == kNone) {
      next_wave_[AtomicAdd(shared_.waiting, 1U)] = entry;
    }
  }

  PARLEY_KERNEL void RelaxCandidates() const {
    block_.For(candidate_count_, [&](int i) { Relax(candidates_[i]); });
  }

  // Calls visit(candidate) for the epsilon arcs of those entries of the table.
  template <typename Visit>
  PARLEY_KERNEL void ForEpsilonCandidates(const uint32_t* entries, int count,
                                          const Visit& visit) const {
    const int arcs = NumberArcs(
        count, [&](int i) { return graph_.EpsilonCount(table_.entries[entries[i]].state); });
    block_.For(arcs, [&](int n) {
      const int i = FindInSums(arcs_before_, count, n);
      Token& from = table_.entries[entries[i]];
      const uint32_t arc = graph_.Epsilon(AtomicLoad(from.state), n - arcs_before_[i]);
      visit(
          Candidate{arc, entries[i], TokenTable::CostOf(AtomicLoad(from.best)) + graph_.Cost(arc)});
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
      ForEpsilonCandidates(wave_, count, [&](const Candidate& candidate) { Relax(candidate); });
    }
  }

  // The beam's edge, moved to admit somewhat more candidates than min_active or max_active.
  PARLEY_KERNEL float GuessCutoff() const {
    const auto above = [&](int64_t active) {
      return Above(
          Nth(candidate_count_, [&](int i) { return candidates_[i].cost; }, 3 * active / 2));
    };
    const float beam_edge = best_ + options_.beam;
    const float wide = edge_ <= beam_edge ? edge_ : Max(beam_edge, above(options_.min_active));
    return Min(edge_, Min(wide, above(options_.max_active)));
  }

  PARLEY_KERNEL void FindTokens() {
    cutoff_ = GuessCutoff();
    block_.Once([&] { shared_.waiting = 0; });
    RelaxCandidates();
    const int enough = cutoff_ >= best_ + options_.beam ? options_.min_active : options_.max_active;
    if (cutoff_ < edge_ && table_.size() <= enough && !table_.overflowed()) {
      cutoff_ = edge_;
      RelaxCandidates();
    }
    FollowEpsilons();
    for (int i = 0; table_.overflowed() && i < kMaxNarrowings; ++i) {
      const float worst = block_.Max(candidate_count_, [&](int n) {
        return candidates_[n].cost < cutoff_ ? candidates_[n].cost : best_;
      });
      const float width = Min(cutoff_, worst + kEpsilonReach) - best_;
      cutoff_ = forced_edge_ = Above(best_ + 0.75F * width);
      table_.Clear(block_);
      RelaxCandidates();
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

  // Calls visit(candidate, emits, token, is_best) for the links that the lattice needs.
  template <typename Visit>
  PARLEY_KERNEL void ForLinks(const Visit& visit) const {
    const auto consider = [&](const Candidate& candidate, bool emits) {
      const uint32_t entry =
          candidate.cost < cutoff_ ? table_.Find(graph_.Next(candidate.arc)) : kNone;
      if (entry == kNone) return;
      const Token& token = table_.entries[entry];
      const float slack = candidate.cost - TokenTable::CostOf(token.best);
      if (token.node == kNone || slack < 0 || slack > options_.lattice_beam) return;
      visit(candidate, emits, token, TokenTable::Pack(candidate) == token.best);
    };
    block_.For(candidate_count_, [&](int i) { consider(candidates_[i], true); });
    ForEpsilonCandidates(table_.used, table_.size(),
                         [&](const Candidate& candidate) { consider(candidate, false); });
  }

  PARLEY_KERNEL void WriteLinks(const Layer& layer) const {
    uint32_t* const nodes = batch_.links + layer.first_word;
    block_.Once([&] {
      shared_.side_links = shared_.active = 0;
      batch_.layers[index_ * batch_.max_frames + outcome_.frames] = layer;
    });
    ForLinks([&](const Candidate& candidate, bool emits, const Token& token, bool is_best) {
      uint32_t* to = nodes + (token.node - first_node_) * kLinkWords;
      if (!is_best) {
        const uint32_t place = AtomicAdd(shared_.side_links, 1U);
        if (place >= layer.side_links) return;
        to = nodes + layer.nodes * kLinkWords + place * kSideLinkWords;
        to[kLinkWords] = token.node;
        to[kLinkWords + 1] = nn::gpu::BitsOf(candidate.cost - TokenTable::CostOf(token.best));
      }
      graph_.WriteLink(emits ? frontier_[candidate.from].node : table_.entries[candidate.from].node,
                       candidate.arc, emits ? -scores_[graph_.Pdf(candidate.arc)] : 0, to);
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
      // A token with epsilon arcs may lead to one that goes on.
      if (table_.CostAt(i) > limit && (token.state & kEpsilonBit) == 0) return;
      token.node = first_node_ + AtomicAdd(shared_.nodes, 1U);
    });
    ForLinks([&](const Candidate&, bool, const Token&, bool is_best) {
      if (!is_best) AtomicAdd(shared_.side_links, 1U);
    });
    const bool loses_links = shared_.side_links > batch_.max_candidates;
    Layer layer{0, shared_.nodes, Min(shared_.side_links, batch_.max_candidates)};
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
  ActiveToken* const frontier_;
  Candidate* const candidates_;
  uint32_t* const arcs_before_;  // of each state that NumberArcs was given
  uint32_t* const wave_;
  uint32_t* const next_wave_;
  const TokenTable table_;

  Outcome outcome_{};
  uint32_t first_node_ = 0;

  // The state of the current frame.
  const float* scores_ = nullptr;
  int candidate_count_ = 0;
  float best_ = 0;         // of the candidates
  float edge_ = 0;         // of the beam; all candidates below it are listed
  float cutoff_ = 0;       // candidates below it have made tokens
  float forced_edge_ = 0;  // to which a full queue has narrowed the beam, or infinity
};

}  // namespace

void LaunchSearch(nn::gpu::Stream& stream, const Batch& batch, int count) {
  nn::gpu::ForEachBlock<kBlockThreads, Shared>(
      stream, count, [=] PARLEY_KERNEL(int index, const ThreadBlock& block, Shared& shared) {
        StreamSearch(batch, index, block, shared).Run();
      });
}

}  // namespace parley::speech::gpu
