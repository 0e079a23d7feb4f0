#include "speech/kaldi/lattice/finisher.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/status_macros.h"
#include "hmm/transition-model.h"
#include "lat/determinize-lattice-pruned.h"
#include "lat/lattice-functions.h"
#include "lat/sausages.h"
#include "lat/word-align-lattice.h"
#include "speech/kaldi/import/guard.h"
#include "speech/kaldi/lattice/rescorer.h"

namespace parley::speech {
namespace {

using kaldi::CompactLattice;
using kaldi::WordBoundaryInfo;

// MBR's time and memory grow with states times words, so larger lattices are pruned to this.
constexpr int kMaxWordLatticeStates = 4000;
constexpr float kDefaultMaxExpand = 20;

kaldi::LatticeArc ToArc(const Link& link, uint32_t to) {
  return {static_cast<int>(link.labels.transition), static_cast<int>(link.labels.word),
          kaldi::LatticeWeight(link.graph_cost, link.acoustic_cost), static_cast<int>(to)};
}

kaldi::Lattice ToKaldi(const RawLattice& raw) {
  const Trellis& trellis = raw.trellis;
  kaldi::Lattice lattice;
  lattice.AddStates(trellis.nodes.size());
  lattice.SetStart(0);
  for (uint32_t node = 1; node < trellis.nodes.size(); ++node) {
    lattice.AddArc(static_cast<int>(trellis.nodes[node].from), ToArc(trellis.nodes[node], node));
  }
  for (const SideLink& side : trellis.side_links) {
    lattice.AddArc(static_cast<int>(side.link.from), ToArc(side.link, side.to));
  }
  for (const RawLattice::End& end : raw.ends) {
    lattice.SetFinal(static_cast<int>(end.node), {end.cost, 0});
  }
  return lattice;
}

// The cheapest paths, best first, through a lattice whose states are in topological order.
std::vector<CompactLattice> BestPaths(const CompactLattice& lattice, size_t count) {
  struct Ending {
    double cost;
    int arc;  // -1 to stop here
    size_t rank_after;
    auto operator<=>(const Ending&) const = default;
  };
  const auto arc_of = [&](int state, int index) -> const kaldi::CompactLatticeArc& {
    fst::ArcIterator<CompactLattice> arcs(lattice, state);
    arcs.Seek(index);
    return arcs.Value();
  };
  std::vector<std::vector<Ending>> endings(lattice.NumStates());
  for (int state = lattice.NumStates() - 1; state >= 0; --state) {
    std::vector<Ending>& best = endings[state];
    const double stop = fst::ConvertToCost(lattice.Final(state));
    if (stop != kInfiniteCost) best.push_back({stop, -1, 0});
    for (int index = 0; std::cmp_less(index, lattice.NumArcs(state)); ++index) {
      const kaldi::CompactLatticeArc& arc = arc_of(state, index);
      size_t rank = 0;
      for (const Ending& rest : endings[arc.nextstate]) {
        best.push_back({fst::ConvertToCost(arc.weight) + rest.cost, index, rank++});
      }
    }
    std::ranges::sort(best);
    best.resize(std::min(best.size(), count));
  }

  std::vector<CompactLattice> paths;
  for (Ending ending : endings[lattice.Start()]) {
    CompactLattice& path = paths.emplace_back();
    path.SetStart(path.AddState());
    int state = lattice.Start();
    for (; ending.arc >= 0; ending = endings[state][ending.rank_after]) {
      kaldi::CompactLatticeArc arc = arc_of(state, ending.arc);
      state = std::exchange(arc.nextstate, path.AddState());
      path.AddArc(arc.nextstate - 1, arc);
    }
    path.SetFinal(path.NumStates() - 1, lattice.Final(state));
  }
  if (paths.empty()) throw std::runtime_error("no path is left");
  return paths;
}

std::string Serialize(const CompactLattice& lattice) {
  std::ostringstream out;
  if (!kaldi::WriteCompactLattice(out, /*binary=*/true, lattice)) {
    throw std::runtime_error("it could not be written");
  }
  return std::move(out).str();
}

std::optional<WordBoundaryInfo> MakeBoundaries(const Transitions& transitions,
                                               const FinisherOptions& options) {
  if (transitions.back().role == PhoneRole::kUnknown) return std::nullopt;
  kaldi::WordBoundaryInfoNewOpts labels;
  labels.reorder = options.reorder;
  labels.silence_label = options.silence_label;
  labels.partial_word_label = options.partial_word_label;
  WordBoundaryInfo info(labels);
  constexpr std::array kByRole = {
      WordBoundaryInfo::kNoPhone,        WordBoundaryInfo::kNonWordPhone,
      WordBoundaryInfo::kWordBeginPhone, WordBoundaryInfo::kWordInternalPhone,
      WordBoundaryInfo::kWordEndPhone,   WordBoundaryInfo::kWordBeginAndEndPhone};
  for (const Transition& transition : transitions) {
    info.phone_to_type.resize(std::max<size_t>(info.phone_to_type.size(), transition.phone + 1));
    info.phone_to_type[transition.phone] = kByRole[static_cast<size_t>(transition.role)];
  }
  return info;
}

class KaldiFinisher final : public LatticeFinisher {
 public:
  KaldiFinisher(std::shared_ptr<const kaldi::TransitionModel> model, const Transitions& transitions,
                FinisherOptions options, std::unique_ptr<Rescorer> rescorer)
      : model_(std::move(model)),
        options_(std::move(options)),
        boundaries_(MakeBoundaries(transitions, options_)),
        rescorer_(std::move(rescorer)) {}

  absl::StatusOr<FinishedUtterance> Finish(const RawLattice& raw,
                                           const FinishRequest& request) const override {
    FinishedUtterance result;
    const auto attempt = [&](const RawLattice& lattice) {
      return GuardKaldi("cannot process the lattice", [&] { result = Process(lattice, request); });
    };
    if (attempt(raw).ok()) return result;
    RawLattice best{.trellis = {.nodes = raw.trellis.nodes}, .ends = {raw.ends.front()}};
    PARLEY_RETURN_IF_ERROR(attempt(best));
    result.degraded = true;
    return result;
  }

 private:
  FinishedUtterance Process(const RawLattice& raw, const FinishRequest& request) const {
    CompactLattice lattice = Determinize(raw);
    if (rescorer_ != nullptr && request.rescore) rescorer_->Rescore(lattice);
    fst::ScaleLattice(
        std::vector<std::vector<double>>{{options_.lm_scale, options_.acoustic_to_lm_scale},
                                         {options_.lm_to_acoustic_scale, options_.acoustic_scale}},
        &lattice);
    if (options_.word_penalty != 0) {
      kaldi::AddWordInsPenToCompactLattice(options_.word_penalty, &lattice);
    }
    float beam = options_.lattice_beam;
    for (int round = 0; round < 16 && lattice.NumStates() > kMaxWordLatticeStates; ++round) {
      kaldi::PruneLattice(beam *= 0.7F, &lattice);
    }
    kaldi::TopSortCompactLatticeIfNeeded(&lattice);

    FinishedUtterance result;
    CompactLattice aligned = Align(lattice);
    result.words = DecodeMbr(aligned);
    if (request.alternatives > 0) result.alternatives = NBest(lattice, request.alternatives);
    if (request.lattice) {
      // Kaldi's convention: stored lattices hold unscaled acoustic costs.
      fst::ScaleLattice(fst::AcousticLatticeScale(1 / options_.search_acoustic_scale), &aligned);
      result.lattice = Serialize(aligned);
    }
    return result;
  }

  CompactLattice Determinize(const RawLattice& raw) const {
    kaldi::Lattice states = ToKaldi(raw);
    fst::DeterminizeLatticePhonePrunedOptions limits;
    limits.max_mem = options_.max_determinization_bytes;
    CompactLattice words;
    fst::DeterminizeLatticePhonePrunedWrapper(*model_, &states, options_.lattice_beam, &words,
                                              limits);
    if (words.Start() == fst::kNoStateId) throw std::runtime_error("no path is left");
    return words;
  }

  CompactLattice Align(const CompactLattice& lattice) const {
    if (!boundaries_) return lattice;
    const float expand = options_.max_expand > 0 ? options_.max_expand : kDefaultMaxExpand;
    const auto limit = static_cast<int>(1000 + expand * static_cast<float>(lattice.NumStates()));
    CompactLattice aligned;
    // It also returns false for audio that stops inside a word, and the result is then usable.
    kaldi::WordAlignLattice(lattice, *model_, *boundaries_, limit, &aligned);
    if (aligned.Start() == fst::kNoStateId) {
      kaldi::WordAlignLattice(BestPaths(lattice, 1).front(), *model_, *boundaries_, 0, &aligned);
    }
    if (aligned.Start() == fst::kNoStateId) return lattice;
    kaldi::TopSortCompactLatticeIfNeeded(&aligned);
    return aligned;
  }

  bool IsWord(int label) const {
    return label != 0 && label != options_.silence_label && label != options_.partial_word_label;
  }

  std::vector<TimedWord> DecodeMbr(const CompactLattice& aligned) const {
    kaldi::MinimumBayesRiskOptions settings;
    settings.decode_mbr = options_.decode_mbr;
    const kaldi::MinimumBayesRisk decision(aligned, settings);
    std::vector<TimedWord> words;
    for (size_t i = 0; i < decision.GetOneBest().size(); ++i) {
      if (!IsWord(decision.GetOneBest()[i])) continue;
      const auto [first, end] = decision.GetOneBestTimes()[i];
      words.push_back({static_cast<uint32_t>(decision.GetOneBest()[i]), first, end,
                       std::clamp(decision.GetOneBestConfidences()[i], 0.0F, 1.0F)});
    }
    return words;
  }

  // The lattice is deterministic, so its paths differ in their words.
  std::vector<Hypothesis> NBest(const CompactLattice& lattice, int count) const {
    std::vector<Hypothesis> best;
    for (const CompactLattice& path : BestPaths(lattice, count)) {
      best.push_back(ReadPath(Align(path)));
    }
    return best;
  }

  Hypothesis ReadPath(const CompactLattice& path) const {
    Hypothesis result;
    float frame = 0;
    int state = path.Start();
    while (path.NumArcs(state) > 0) {
      const kaldi::CompactLatticeArc arc = fst::ArcIterator<CompactLattice>(path, state).Value();
      const float end = frame + static_cast<float>(arc.weight.String().size());
      if (IsWord(arc.olabel))
        result.words.push_back({static_cast<uint32_t>(arc.olabel), frame, end});
      result.score -= fst::ConvertToCost(arc.weight);
      frame = end;
      state = arc.nextstate;
    }
    result.score -= fst::ConvertToCost(path.Final(state));
    return result;
  }

  std::shared_ptr<const kaldi::TransitionModel> model_;
  FinisherOptions options_;
  std::optional<WordBoundaryInfo> boundaries_;
  std::unique_ptr<Rescorer> rescorer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LatticeFinisher>> LatticeFinisher::Create(
    std::shared_ptr<const kaldi::TransitionModel> model, const Transitions& transitions,
    const FinisherOptions& options) {
  std::unique_ptr<Rescorer> rescorer;
  if (!options.rescoring.new_model.empty()) {
    PARLEY_ASSIGN_OR_RETURN(rescorer, Rescorer::Load(options.rescoring));
  }
  return std::make_unique<KaldiFinisher>(std::move(model), transitions, options,
                                         std::move(rescorer));
}

absl::StatusOr<std::string> JoinLattices(std::span<const std::string> lattices) {
  if (lattices.size() == 1) return lattices.front();
  std::string bytes;
  PARLEY_RETURN_IF_ERROR(GuardKaldi("cannot join the lattices", [&] {
    CompactLattice joined;
    joined.SetStart(joined.AddState());
    joined.SetFinal(0, kaldi::CompactLatticeWeight::One());
    int previous = 0;  // the first state of the last piece
    for (const std::string& serialized : lattices) {
      std::istringstream in(serialized);
      CompactLattice* read = nullptr;
      if (!kaldi::ReadCompactLattice(in, /*binary=*/true, &read))
        throw std::runtime_error("damaged");
      const std::unique_ptr<CompactLattice> piece(read);
      const int base = joined.NumStates();
      for (int state = std::exchange(previous, base); state < base; ++state) {
        if (joined.Final(state) == kaldi::CompactLatticeWeight::Zero()) continue;
        joined.AddArc(state, {0, 0, joined.Final(state), base + piece->Start()});
        joined.SetFinal(state, kaldi::CompactLatticeWeight::Zero());
      }
      for (int state = 0; state < piece->NumStates(); ++state) {
        joined.SetFinal(joined.AddState(), piece->Final(state));
        for (fst::ArcIterator<CompactLattice> arcs(*piece, state); !arcs.Done(); arcs.Next()) {
          kaldi::CompactLatticeArc arc = arcs.Value();
          arc.nextstate += base;
          joined.AddArc(base + state, arc);
        }
      }
    }
    bytes = Serialize(joined);
  }));
  return bytes;
}

}  // namespace parley::speech
