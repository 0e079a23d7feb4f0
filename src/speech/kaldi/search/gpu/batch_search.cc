#include "speech/kaldi/search/gpu/batch_search.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "nn/gpu/storage.h"
#include "speech/kaldi/search/gpu/layout.h"

namespace parley::speech {
namespace {

using gpu::Active;

void AppendFrontier(const Frontier& frontier, std::vector<Active>& all) {
  for (size_t i = 0; i < frontier.keys.size(); ++i) {
    const StateKey key = frontier.keys[i];
    const uint32_t mark = (key & kHasEpsilons) != 0 ? gpu::kEpsilonBit : 0;
    all.push_back({static_cast<uint32_t>(key) | mark, frontier.costs[i], frontier.nodes[i]});
  }
}

void ReplaceFrontier(std::span<const Active> active, Frontier& frontier) {
  frontier.keys.resize(active.size());
  frontier.costs.resize(active.size());
  frontier.nodes.resize(active.size());
  frontier.boost_states.assign(active.size(), 0);
  // The state breaks a tie, since the order differs from run to run.
  frontier.best =
      std::ranges::min_element(
          active, {}, [](const Active& token) { return std::pair(token.cost, token.state); }) -
      active.begin();
  for (size_t i = 0; i < active.size(); ++i) {
    const uint32_t state = active[i].state;
    frontier.keys[i] =
        (state & ~gpu::kEpsilonBit) | ((state & gpu::kEpsilonBit) != 0 ? kHasEpsilons : 0);
    frontier.costs[i] = active[i].cost;
    frontier.nodes[i] = active[i].node;
  }
}

void AppendLayer(const gpu::Layer& layer, const uint32_t* links, Trellis& trellis) {
  trellis.layers.push_back({static_cast<uint32_t>(trellis.nodes.size()),
                            static_cast<uint32_t>(trellis.side_links.size())});
  const auto* nodes = reinterpret_cast<const Link*>(links + layer.first_word);
  const auto* sides = reinterpret_cast<const SideLink*>(nodes + layer.nodes);
  trellis.nodes.insert(trellis.nodes.end(), nodes, nodes + layer.nodes);
  trellis.side_links.insert(trellis.side_links.end(), sides, sides + layer.side_links);
}

}  // namespace

DeviceGraph::DeviceGraph(std::span<const uint32_t> blocks, const nn::gpu::GpuDevice& device)
    : device_(device), on_host_(blocks), words_(device.processor().Allocate(blocks.size_bytes())) {
  const std::unique_ptr<nn::Queue> queue = device.NewQueue();
  nn::gpu::GpuDevice::ContextOf(*queue).Upload(std::as_bytes(blocks), words_.get());
  queue->Wait();
}

struct BatchSearch::State {
  explicit State(const nn::gpu::GpuDevice& device) : queue(device.NewQueue()) {}

  template <typename T>
  void Allocate(T*& array, size_t count) {
    blocks.push_back(context.processor().Allocate(count * sizeof(T)));
    array = reinterpret_cast<T*>(blocks.back().get());
  }

  // In words. Any one layer fits, so each launch gets some way.
  size_t LinkRoom(size_t jobs) const {
    return std::max<size_t>(jobs * link_words,
                            batch.token_room() * (gpu::kLinkWords + gpu::kMarkWords) +
                                batch.max_ways * gpu::kSideLinkWords);
  }

  std::unique_ptr<nn::Queue> queue;
  nn::gpu::StreamContext& context = nn::gpu::GpuDevice::ContextOf(*queue);
  std::vector<nn::gpu::Allocation> blocks;
  gpu::Batch batch{};
  size_t link_words = 0;  // for each job
  size_t reserved_jobs = 0;
  size_t most_jobs = 1024;  // of a launch; fewer once memory has run out
  std::vector<Active> frontiers;
};

BatchSearch::BatchSearch(const DeviceGraph& graph, const SearchOptions& options,
                         QueueCapacities capacities, size_t link_bytes)
    : state_(std::make_unique<State>(graph.device_)) {
  gpu::Batch& batch = state_->batch;
  batch.graph = {reinterpret_cast<const uint32_t*>(graph.words_.get())};
  batch.options = options;
  batch.max_tokens =
      capacities.tokens < 1 ? 4 * std::clamp(options.max_active, 1024, 32768) : capacities.tokens;
  batch.max_ways = capacities.ways < 1 ? 3 * batch.max_tokens : capacities.ways;
  batch.table_size = std::bit_ceil(2 * batch.token_room());
  state_->link_words = link_bytes / sizeof(uint32_t);
}

BatchSearch::~BatchSearch() = default;

size_t BatchSearch::bytes_per_job() const {
  const gpu::Batch& batch = state_->batch;
  return batch.table_size * sizeof(gpu::Token) + batch.max_ways * sizeof(gpu::Way) +
         batch.token_room() * (2 * sizeof(Active) + gpu::Batch::kLists * sizeof(uint32_t)) +
         2 * state_->LinkRoom(1) * sizeof(uint32_t);
}

void BatchSearch::Reserve(size_t jobs) {
  State& state = *state_;
  while (state.reserved_jobs < std::min(jobs, state.most_jobs)) {
    const size_t tried = std::min(std::bit_ceil(jobs), state.most_jobs);
    try {
      Allocate(tried);
    } catch (const nn::gpu::OutOfMemory&) {
      if (tried == 1) throw;
      state.most_jobs = tried / 2;
    }
  }
}

void BatchSearch::Allocate(size_t jobs) {
  State& state = *state_;
  state.reserved_jobs = 0;
  state.blocks.clear();
  gpu::Batch& batch = state.batch;
  const size_t tokens = jobs * batch.token_room();
  batch.link_room = state.LinkRoom(jobs);
  state.Allocate(batch.tables, jobs * batch.table_size);
  state.Allocate(batch.ways, jobs * batch.max_ways);
  state.Allocate(batch.active, tokens);
  state.Allocate(batch.numbers, tokens * gpu::Batch::kLists);
  state.Allocate(batch.new_frontiers, tokens);
  state.Allocate(batch.links, batch.link_room);
  state.Allocate(batch.kept_links, batch.link_room);
  state.context.stream().Fill(batch.tables, 0xFF, jobs * batch.table_size * sizeof(gpu::Token));
  state.reserved_jobs = jobs;
}

int64_t BatchSearch::Run(std::span<Job> jobs, SearchScratch& scratch) {
  Reserve(jobs.size());
  std::vector<Job*> waiting;
  for (Job& job : jobs) {
    job.alive = true;
    // Only the frontier at the start of an utterance can be this large.
    job.decoder->KeepBest(state_->batch.token_room());
    waiting.push_back(&job);
  }
  int64_t narrowed = 0;
  while (true) {
    std::erase_if(waiting, [](const Job* job) { return !job->alive || job->scores.rows == 0; });
    if (waiting.empty()) return narrowed;
    narrowed +=
        Launch(std::span(waiting).first(std::min(waiting.size(), state_->reserved_jobs)), scratch);
  }
}

// Takes the frames that were searched off each job's scores.
int64_t BatchSearch::Launch(std::span<Job* const> jobs, SearchScratch& scratch) {
  State& state = *state_;
  gpu::Batch& batch = state.batch;
  std::vector<gpu::Task> tasks;
  state.frontiers.clear();
  batch.max_frames = 0;
  batch.width = jobs.front()->scores.width;
  for (const Job* job : jobs) {
    const Frontier& frontier = job->decoder->frontier();
    tasks.push_back({nn::gpu::MatrixView(job->scores).data, job->scores.rows,
                     static_cast<uint32_t>(state.frontiers.size()),
                     static_cast<uint32_t>(frontier.keys.size()), job->decoder->nodes(),
                     frontier.beam});
    AppendFrontier(frontier, state.frontiers);
    batch.max_frames = std::max(batch.max_frames, job->scores.rows);
  }
  nn::gpu::StreamContext& context = state.context;
  // The totals, the outcomes and the layers lie together, so that one copy brings them.
  const size_t outcomes_at = sizeof(gpu::Totals);
  const size_t layers_at = outcomes_at + jobs.size() * sizeof(gpu::Outcome);
  std::vector<std::byte> report(layers_at + jobs.size() * batch.max_frames * sizeof(gpu::Layer));
  auto* const on_device = context.results.Get<std::byte>(report.size());
  batch.totals = reinterpret_cast<gpu::Totals*>(on_device);
  batch.outcomes = reinterpret_cast<gpu::Outcome*>(on_device + outcomes_at);
  batch.layers = reinterpret_cast<gpu::Layer*>(on_device + layers_at);
  context.stream().Fill(on_device, 0, report.size());
  batch.tasks = context.Send(tasks);
  batch.frontiers = context.Send(state.frontiers);
  gpu::LaunchSearch(context.stream(), batch, static_cast<int>(jobs.size()));
  gpu::LaunchPruning(context.stream(), batch, static_cast<int>(jobs.size()));

  context.Download(on_device, report);
  const auto& totals = *reinterpret_cast<const gpu::Totals*>(report.data());
  const auto* outcomes = reinterpret_cast<const gpu::Outcome*>(&report[outcomes_at]);
  const auto* layers = reinterpret_cast<const gpu::Layer*>(&report[layers_at]);
  const auto active = context.Fetch(batch.new_frontiers, totals.active);
  state.frontiers.assign(active.begin(), active.end());
  const uint32_t* links = context.Fetch(batch.kept_links, totals.kept_words).data();
  int64_t narrowed = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    const gpu::Outcome& outcome = outcomes[i];
    Job& job = *jobs[i];
    job.decoder->Extend(scratch, [&](Trellis& trellis, Frontier& frontier) {
      for (int frame = 0; frame < outcome.frames; ++frame) {
        AppendLayer(layers[i * batch.max_frames + frame], links, trellis);
      }
      ReplaceFrontier(std::span(state.frontiers).subspan(outcome.first_active, outcome.active),
                      frontier);
      frontier.best_cost += outcome.gain;
      frontier.beam = outcome.beam;
    });
    job.alive = outcome.alive;
    job.scores = job.scores.RowRange(outcome.frames, job.scores.rows - outcome.frames);
    narrowed += outcome.narrowed_frames;
  }
  return narrowed;
}

}  // namespace parley::speech
