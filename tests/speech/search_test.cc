#include <fstream>
#include <ranges>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "speech/kaldi/acoustic_stream.h"
#include "speech/kaldi/search/composed_graph.h"
#include "speech/kaldi/search/decoder.h"
#include "speech/kaldi_tools.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using speech::RawLattice;
using speech::SearchOptions;
using Sequences = std::map<std::string, double>;

// The real network's scores, with all frames counting towards the i-vector.
Matrix Scores(const Floats& samples) {
  const speech::KaldiModel& model = *Model(kStatic);
  speech::AcousticStream stream(model.features, *model.acoustic.network);
  speech::IvectorWorker worker(*model.features.ivectors);
  const auto runner = model.acoustic.network->NewRunner();
  Matrix scores{model.shape().output_dim};
  Floats scratch;
  Floats rows(model.shape().step_outputs() * scores.width);
  stream.Accept(samples);
  stream.Flush();
  while (stream.StepReady()) {
    std::vector<speech::PendingFrame> jobs;
    stream.TakeFrames(jobs);
    model.features.spectrum->Compute(jobs, scratch);
    stream.PrepareInput();
    speech::IvectorStream& ivectors = *stream.ivectors();
    worker.Align(std::array{&ivectors});
    worker.Update(ivectors, Floats(ivectors.aligned() - ivectors.first_revisable(), 1));
    runner->Run(std::array{stream.Step(rows)});
    scores.values.insert(scores.values.end(), rows.begin(),
                         rows.begin() + stream.StepOutputs() * scores.width);
  }
  return scores;
}

RawLattice Decode(const speech::Graph& graph, const SearchOptions& options, const Matrix& scores) {
  speech::SearchScratch scratch;
  speech::LatticeDecoder decoder(graph, options, nullptr, scratch);
  for (int row = 0; row < scores.rows(); row += 7) {
    EXPECT_TRUE(
        decoder.Advance(scores.Rows(row, std::min(7, scores.rows() - row)), scores.width, scratch));
  }
  return std::move(decoder).Finish();
}

// As an entry of a text archive.
std::string Print(const std::string& key, const RawLattice& raw) {
  std::string start;  // Kaldi takes the first line's state as the start
  std::string rest;
  const auto add = [&](const speech::Link& link, uint32_t to) {
    absl::StrAppend(link.from == 0 ? &start : &rest, link.from, " ", to, " ",
                    uint64_t{link.labels.transition}, " ", uint64_t{link.labels.word}, " ",
                    link.graph_cost, ",", link.acoustic_cost, "\n");
  };
  for (uint32_t node = 1; node < raw.trellis.nodes.size(); ++node) {
    add(raw.trellis.nodes[node], node);
  }
  for (const speech::SideLink& side : raw.trellis.side_links) add(side.link, side.to);
  for (const RawLattice::End& end : raw.ends)
    absl::StrAppend(&rest, end.node, " ", end.cost, ",0\n");
  return absl::StrCat(key, " \n", start, rest, "\n");
}

class Search : public testing::Test {
 protected:
  speech::GraphStore OpenGraph(const speech::GraphFiles& files) const {
    speech::ModelSpec spec = model_.spec;
    spec.graph = files;
    return Must(speech::GraphStore::Open(spec, model_.acoustic.transitions, shop_.path(), 1 << 26));
  }

  // Decodes the archive "scores".
  std::string KaldiCommand(const fs::path& graph, const SearchOptions& options) const {
    return absl::StrCat(
        "latgen-faster-mapped --acoustic-scale=1 --allow-partial --beam=", options.beam,
        " --lattice-beam=", options.lattice_beam, " --max-active=", options.max_active,
        " --min-active=", options.min_active, " ", Quote(model_.spec.acoustic_model), " ",
        Quote(graph), " ark:scores ark:-");
  }

  // The same best cost, and the same word sequences at the same costs within the lattice beam.
  // Returns how many those are.
  int ExpectSameAsKaldi(const speech::Graph& graph, const fs::path& file,
                        const SearchOptions& options, const Matrix& scores) const {
    constexpr int kCount = 300;
    constexpr double kRounding = 0.01;
    const RawLattice raw = Decode(graph, options, scores);
    shop_.Write("scores", ArchiveEntry("kaldi", scores));
    shop_.Write("ours", Print("ours", raw));
    auto found = shop_.BestSequences(
        absl::StrCat("{ ", KaldiCommand(file, options), "; lattice-determinize-pruned --beam=",
                     options.lattice_beam, " ark:ours ark:-; }"),
        kCount);
    const double best = std::ranges::min(std::views::values(found.at("kaldi")));
    EXPECT_NEAR(raw.best_cost, best, kRounding);

    double edge = best + options.lattice_beam;
    if (found["kaldi"].size() == kCount) {
      edge = std::min(edge, std::ranges::max(std::views::values(found["kaldi"])));
    }
    int compared = 0;
    for (const auto& [one, other] : {std::pair{"kaldi", "ours"}, {"ours", "kaldi"}}) {
      for (const auto& [words, cost] : found.at(one)) {
        if (cost > edge - kRounding) continue;
        ++compared;
        const auto match = found.at(other).find(words);
        EXPECT_NEAR(match == found.at(other).end() ? INFINITY : match->second, cost, kRounding)
            << other << ":" << words;
      }
    }
    return compared / 2;
  }

  // The share of words in the best paths that differ, at the published model's beams.
  double DifferenceFromKaldi(const speech::Graph& graph, const fs::path& file,
                             const std::vector<fs::path>& clips) const {
    const SearchOptions& options = Model(kReal)->spec.search;
    std::ofstream scores_file(shop_.path() / "scores", std::ios::binary);
    std::string lattices;
    for (const fs::path& clip : clips) {
      const Matrix scores = Scores(ReadAudio(clip));
      scores_file << ArchiveEntry(clip.stem(), scores) << std::flush;
      lattices += Print(clip.stem(), Decode(graph, options, scores));
    }
    shop_.Write("ours", lattices);
    const auto ours = shop_.BestSequences("cat ours", 1);
    const auto kaldis = shop_.BestSequences(KaldiCommand(file, options), 1);
    EXPECT_EQ(kaldis.size(), clips.size());
    const auto split = [](const Sequences& best) -> std::vector<std::string> {
      return absl::StrSplit(best.begin()->first, ' ', absl::SkipEmpty());
    };
    size_t words = 0;
    size_t differences = 0;
    for (const auto& [key, best] : kaldis) {
      words += split(best).size();
      differences += EditDistance(split(best), split(ours.at(key)));
    }
    std::cout << differences << " of " << words << " words differ\n";
    return static_cast<double>(differences) / words;
  }

  const speech::KaldiModel& model_ = *Model(kStatic);
  Workshop shop_;
};

// In OpenFst's text form. Epsilon arcs lead to higher states, so they form no cycle.
std::string RandomGraph(Random& random, int states, int transitions, bool any_final) {
  std::string text;
  for (int i = 0; i < states; ++i) {
    const int state = (i + states / 2) % states;
    for (int arc = random.Int(1, 5); arc > 0; --arc) {
      const bool epsilon = arc > 1 && state + 1 < states && random.Int(0, 2) == 0;
      const int next = random.Int(epsilon ? state + 1 : 0, states - 1);
      const int transition = epsilon ? 0 : random.Int(1, transitions);
      const int word = random.Int(0, 3) == 0 ? random.Int(1, 5) : 0;
      absl::StrAppend(&text, state, " ", next, " ", transition, " ", word, " ",
                      random.Real(-0.5, 3), "\n");
    }
    if (any_final && random.Flip()) absl::StrAppend(&text, state, " ", random.Real(0, 4), "\n");
  }
  return text;
}

TEST_F(Search, EqualsKaldiOnRandomGraphsWithoutPruning) {
  const fs::path words = shop_.Write("words.txt", "<eps> 0\na 1\nb 2\nc 3\nd 4\ne 5\n");
  const int width = model_.shape().output_dim;
  int sequences = 0;
  for (int seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    // The large graphs outgrow the token table, and have their trellis pruned on the way.
    const int states = seed % 4 == 0 ? 3000 : random.Int(1, 60);
    shop_.Write("graph.txt",
                RandomGraph(random, states, model_.acoustic.transitions.size() - 1, seed != 5));
    const fs::path file = shop_.path() / absl::StrCat(seed, ".fst");
    shop_.Run("fstcompile --keep_state_numbering graph.txt " + Quote(file));
    const int frames = seed % 4 == 0 ? 90 : random.Int(1, 40);
    sequences += ExpectSameAsKaldi(*OpenGraph({.whole = file, .words = words}).graph, file,
                                   {.beam = 1000, .lattice_beam = 3},
                                   {width, random.Reals(frames * width, -4, 4)});
  }
  EXPECT_GT(sequences, 100);
}

TEST_F(Search, EqualsKaldiOnSpeechWithoutPruning) {
  EXPECT_GT(ExpectSameAsKaldi(*model_.graph.graph, model_.spec.graph.whole,
                              {.beam = 1000, .lattice_beam = 8}, Scores(Cut(Sample(), 0, 2.5))),
            3);
}

TEST_F(Search, DiffersFromKaldiInFewWordsAtTheModelsBeams) {
  const std::vector<fs::path> clips = LibriSpeech(40);
  if (clips.empty()) GTEST_SKIP() << "there is no test data";
  EXPECT_LE(DifferenceFromKaldi(*model_.graph.graph, model_.spec.graph.whole, clips), 0.002);
}

TEST_F(Search, ComposesAsOpenFstDoes) {
  speech::GraphFiles halves = Model(kReal)->spec.graph;
  halves.grammar = ModelDir("static-graph") / "G.fst";
  halves.words = model_.spec.graph.words;
  const speech::GraphStore composed = OpenGraph(halves);
  const SearchOptions options{.beam = 25, .lattice_beam = 1};
  for (const double start : {0.0, 2.1, 5.0}) {
    const Matrix scores = Scores(Cut(Sample(), start, start + 3));
    // OpenFst rounds the weights that it pushes to 1/1024.
    EXPECT_NEAR(Decode(*composed.graph, options, scores).best_cost,
                Decode(*model_.graph.graph, options, scores).best_cost, 0.02);
  }
}

TEST_F(Search, DoesNotDependOnTheGraphCacheOrOnWhoSharesIt) {
  const speech::KaldiModel& real = *Model(kReal);
  const speech::ComposedGraph tiny(*real.graph.lexicon, real.graph.grammar, 0);
  const std::vector<uint32_t> likeliest =
      speech::ExpandLikeliest({*real.graph.lexicon, real.graph.grammar}, 100'000);
  const speech::ComposedGraph small(*real.graph.lexicon, real.graph.grammar, 1 << 20, likeliest);
  const std::array scores = {Scores(Cut(Sample(), 0, 2)), Scores(Cut(Sample(), 4, 6))};
  const auto decode = [&](const speech::Graph& graph, int clip) {
    return Print("a", Decode(graph, real.spec.search, scores[clip]));
  };
  const std::array wanted = {decode(*real.graph.graph, 0), decode(*real.graph.graph, 1)};
  for (const speech::Graph* graph : {&tiny, &small}) {
    std::array<std::jthread, 4> threads;
    for (int i = 0; i < 4; ++i) {
      threads[i] = std::jthread([&, i] { EXPECT_TRUE(decode(*graph, i % 2) == wanted[i % 2]); });
    }
  }
}

TEST_F(Search, StopsWhereTheGraphEnds) {
  shop_.Run("printf '0 1 1 1 0.5\\n1 0.25\\n' | fstcompile - short.fst");
  const speech::GraphStore store =
      OpenGraph({.whole = shop_.path() / "short.fst", .words = shop_.Write("w", "a 1")});
  speech::SearchScratch scratch;
  const SearchOptions options;
  speech::LatticeDecoder decoder(*store.graph, options, nullptr, scratch);
  const int width = model_.shape().output_dim;
  EXPECT_FALSE(decoder.Advance(Floats(3 * width, -1), width, scratch));
  EXPECT_EQ(decoder.frames(), 1);
  EXPECT_EQ(std::move(decoder).Finish().best_cost, 1.75);
}

}  // namespace
}  // namespace parley::test
