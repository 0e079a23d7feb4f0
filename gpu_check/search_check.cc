#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "checks.h"
#include "generated.h"
#include "speech/kaldi/search/gpu/batch_search.h"

namespace parley::check {
namespace {

using speech::Arc;
using speech::BatchSearch;
using speech::Link;
using speech::RawLattice;
using speech::SearchOptions;
using speech::StateKey;
using Floats = std::vector<float>;

constexpr int kPdfs = 30;
constexpr double kRounding = 2e-3;

// Viterbi's algorithm, with no pruning.
double PlainBestCost(const speech::Graph& graph, const Floats& scores) {
  const auto reader = graph.NewReader();
  const auto state_of = [&](StateKey key) {
    const speech::GraphState* state = nullptr;
    reader->Find({&key, 1}, &state);
    return state;
  };
  std::map<StateKey, double> costs = {{graph.start(), 0}};
  const auto lower = [&](StateKey key, double cost) {
    const auto [entry, added] = costs.emplace(key, cost);
    return added || std::exchange(entry->second, std::min(entry->second, cost)) > cost;
  };
  for (size_t row = 0;; row += kPdfs) {
    for (bool again = true; std::exchange(again, false);) {
      for (const auto& [key, cost] : costs) {
        for (const Arc& arc : state_of(key)->epsilons()) again |= lower(arc.next, cost + arc.cost);
      }
    }
    if (row == scores.size()) break;
    for (const auto& [key, cost] : std::exchange(costs, {})) {
      for (const Arc& arc : state_of(key)->emitting()) {
        lower(arc.next, cost + arc.cost - scores[row + arc.labels.pdf]);
      }
    }
  }
  double best = INFINITY;
  double best_final = INFINITY;
  for (const auto& [key, cost] : costs) {
    best = std::min(best, cost);
    best_final = std::min(best_final, cost + state_of(key)->final_cost);
  }
  return std::isfinite(best_final) ? best_final : best;
}

// Whether the best links lead back to the start over that many frames, and add up to the best cost.
bool HasItsBestPath(const RawLattice& lattice, size_t frames) {
  std::vector<Link> path;
  lattice.trellis.TraceBack(lattice.ends.front().node, path);
  double cost = lattice.ends.front().cost;
  for (const Link& link : path) {
    cost += link.graph_cost + link.acoustic_cost;
    frames -= link.labels.transition != 0 ? 1 : 0;
  }
  return frames == 0 && std::abs(cost - lattice.best_cost) < kRounding;
}

// Each link's frame and arc. A set, since the CPU's search lists an epsilon arc again if it follows
// it again.
auto LinksOf(const RawLattice& lattice) {
  const speech::Trellis& trellis = lattice.trellis;
  std::set<std::tuple<ptrdiff_t, ptrdiff_t, int, int, float, float>> links;
  const auto frame_of = [&](uint32_t node) {
    return std::ranges::upper_bound(trellis.layers, node, {}, &speech::Trellis::Layer::first_node) -
           trellis.layers.begin();
  };
  const auto add = [&](const Link& link, uint32_t to) {
    links.emplace(frame_of(link.from), frame_of(to), +link.labels.transition, +link.labels.word,
                  link.graph_cost, link.acoustic_cost);
  };
  for (uint32_t node = 1; node < trellis.nodes.size(); ++node) add(trellis.nodes[node], node);
  for (const speech::SideLink& side : trellis.side_links) add(side.link, side.to);
  return links;
}

// A graph, and streams of different lengths.
struct Problem {
  Problem(const nn::gpu::GpuDevice& on, unsigned seed, int most_states)
      : device(on),
        random(seed),
        blocks(GenerateGraph({random.Int(most_states / 4, most_states), kPdfs, most_states / 2},
                             random)),
        graph(blocks, device) {
    for (int i = 0; i < 4; ++i) streams.push_back(random.Reals(kPdfs * random.Int(1, 25), -6, 0));
  }

  RawLattice OnCpu(const Floats& scores, const SearchOptions& options) const {
    speech::SearchScratch scratch;
    speech::LatticeDecoder decoder(graph.on_host(), options, nullptr, scratch);
    decoder.Advance(scores, kPdfs, scratch);
    return std::move(decoder).Finish();
  }

  // Each step takes from 0 to 9 frames of each stream.
  std::vector<RawLattice> OnGpu(const SearchOptions& options, speech::QueueCapacities queues = {},
                                size_t link_bytes = 1 << 20) {
    BatchSearch search(graph, options, queues, link_bytes);
    speech::SearchScratch scratch;
    std::deque<speech::LatticeDecoder> decoders;
    std::vector<std::unique_ptr<nn::Buffer>> buffers;
    std::vector<nn::Matrix> rest;
    for (const Floats& scores : streams) {
      decoders.emplace_back(graph.on_host(), options, nullptr, scratch);
      buffers.push_back(device.Store(scores));
      rest.push_back({buffers.back().get(), 0, static_cast<int>(scores.size() / kPdfs), kPdfs});
    }
    while (std::ranges::any_of(rest, &nn::Matrix::rows)) {
      std::vector<BatchSearch::Chunk> jobs;
      for (size_t i = 0; i < rest.size(); ++i) {
        const int frames = std::min(rest[i].rows, random.Int(0, 9));
        jobs.push_back({&decoders[i], rest[i].RowRange(0, frames)});
        rest[i] = rest[i].RowRange(frames, rest[i].rows - frames);
      }
      narrowed += search.Run(jobs, scratch);
      ended += std::ranges::count(jobs, false, &BatchSearch::Chunk::alive);
    }
    std::vector<RawLattice> lattices;
    lattices.reserve(decoders.size());
    for (speech::LatticeDecoder& decoder : decoders)
      lattices.push_back(std::move(decoder).Finish());
    return lattices;
  }

  std::string CompareWithCpu(const SearchOptions& options,
                             const std::vector<RawLattice>& found) const {
    if (narrowed > 0 || ended > 0) return "a stream has ended or been narrowed";
    for (size_t i = 0; i < streams.size(); ++i) {
      const RawLattice expected = OnCpu(streams[i], options);
      if (!HasItsBestPath(found[i], streams[i].size() / kPdfs)) return "a best path is broken";
      if (std::abs(found[i].best_cost - expected.best_cost) > kRounding)
        return "a best cost is not the CPU's";
      if (LinksOf(found[i]) != LinksOf(expected)) return "a lattice is not the CPU's";
    }
    return "";
  }

  const nn::gpu::GpuDevice& device;
  test::Random random;
  const std::vector<uint32_t> blocks;
  const speech::DeviceGraph graph;
  std::vector<Floats> streams;
  int64_t narrowed = 0;
  int64_t ended = 0;
};

constexpr SearchOptions kNoPruning{.beam = 1e4, .lattice_beam = 3};

std::string WithoutPruning(const nn::gpu::GpuDevice& device, unsigned seed) {
  Problem problem(device, seed, seed % 2 == 0 ? 40 : 2000);
  const std::vector<RawLattice> found = problem.OnGpu(kNoPruning);
  for (size_t i = 0; i < found.size(); ++i) {
    const double best = PlainBestCost(problem.graph.on_host(), problem.streams[i]);
    if (std::abs(found[i].best_cost - best) > kRounding) return "a best cost is not Viterbi's";
  }
  return problem.CompareWithCpu(kNoPruning, found);
}

std::string WithABeam(const nn::gpu::GpuDevice& device, unsigned seed) {
  constexpr SearchOptions kOptions{.beam = 6, .lattice_beam = 4, .min_active = 0};
  Problem problem(device, seed, 4000);
  return problem.CompareWithCpu(kOptions, problem.OnGpu(kOptions));
}

// The beam is so wide, or so narrow, that the count decides in each frame.
std::string WithActiveLimits(const nn::gpu::GpuDevice& device, unsigned seed) {
  Problem problem(device, seed, 4000);
  const int active = problem.random.Int(20, 300);
  const SearchOptions options = seed % 2 == 0 ? SearchOptions{50, 3, 50, active, 0}
                                              : SearchOptions{0.01F, 3, 50, INT32_MAX, active};
  speech::SearchScratch scratch;
  speech::LatticeDecoder decoder(problem.graph.on_host(), options, nullptr, scratch);
  const auto scores = device.Store(problem.random.Reals(9 * kPdfs, -6, 0));
  BatchSearch::Chunk job{&decoder, {scores.get(), 0, 9, kPdfs}};
  BatchSearch(problem.graph, options, {}).Run({&job, 1}, scratch);
  // As in Kaldi, the token at the limit goes on too.
  if (std::ssize(decoder.frontier().keys) != active + 1) return "the limit on tokens is not kept";
  return HasItsBestPath(std::move(decoder).Finish(), 9) ? "" : "the best path is broken";
}

std::string WithLittleRoomForLinks(const nn::gpu::GpuDevice& device, unsigned seed) {
  Problem problem(device, seed, 400);
  return problem.CompareWithCpu(kNoPruning, problem.OnGpu(kNoPruning, {400, 2000}, 0));
}

std::string WithFullQueues(const nn::gpu::GpuDevice& device, unsigned seed) {
  Problem problem(device, seed, 4000);
  // With equal costs, no beam is narrow enough.
  if (seed % 3 == 0) std::ranges::fill(problem.streams[0], 1e9F);
  const int room = problem.random.Int(1, 200);
  const auto found =
      problem.OnGpu(kNoPruning, {seed % 2 == 0 ? room : -1, seed % 2 == 0 ? 9000 : room});
  if (problem.narrowed == 0 || problem.ended > 0) return "no frame was narrowed, or a stream ended";
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].trellis.frames() * kPdfs != std::ssize(problem.streams[i]))
      return "frames are lost";
    if (i > 0 && !HasItsBestPath(found[i], problem.streams[i].size() / kPdfs))
      return "a best path is broken";
  }
  return "";
}

std::string WithScoresThatAreNoNumbers(const nn::gpu::GpuDevice& device, unsigned seed) {
  Problem problem(device, seed, 400);
  problem.streams.back().assign(kPdfs, NAN);
  std::vector<RawLattice> found = problem.OnGpu(kNoPruning);
  if (std::exchange(problem.ended, 0) != 1 || found.back().trellis.frames() != 0)
    return "the stream went on";
  problem.streams.pop_back();
  return problem.CompareWithCpu(kNoPruning, found);
}

}  // namespace

std::span<const SearchCase> SearchCases() {
  static constexpr auto kCases = std::to_array<SearchCase>({
      {"Search without pruning", WithoutPruning},
      {"Search with a beam", WithABeam},
      {"Search with max-active and min-active", WithActiveLimits},
      {"Search with little room for links", WithLittleRoomForLinks},
      {"Search with full queues", WithFullQueues},
      {"Search beside scores that are no numbers", WithScoresThatAreNoNumbers},
  });
  return kCases;
}

}  // namespace parley::check
