#include "speech/kaldi/search/gpu/batch_search.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "nn/gpu/storage.h"
#include "speech/kaldi/search/gpu/layout.h"

namespace parley::speech {
namespace {

using gpu::ActiveToken;

void AppendFrontier(const Frontier& frontier, std::vector<ActiveToken>& all) {
  for (size_t i = 0; i < frontier.keys.size(); ++i) {
    const StateKey key = frontier.keys[i];
    const uint32_t mark = (key & kHasEpsilons) != 0 ? gpu::kEpsilonBit : 0;
    all.push_back({static_cast<uint32_t>(key) | mark, frontier.costs[i], frontier.nodes[i]});
  }
}

void ReplaceFrontier(std::span<const ActiveToken> active, Frontier& frontier) {
  frontier.keys.resize(active.size());
  frontier.costs.resize(active.size());
  frontier.nodes.resize(active.size());
  frontier.boost_states.assign(active.size(), 0);
  // The state breaks a tie, since the order differs from run to run.
  frontier.best =
      std::ranges::min_element(
          active, {}, [](const ActiveToken& token) { return std::pair(token.cost, token.state); }) -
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

  // In 32-bit words. Any one layer fits, so each launch makes progress.
  size_t LinkRoom(size_t chunks) const {
    return std::max<size_t>(chunks * link_words,
                            batch.token_room() * (gpu::kLinkWords + gpu::kMarkWords) +
                                batch.max_candidates * gpu::kSideLinkWords);
  }

  std::unique_ptr<nn::Queue> queue;
  nn::gpu::StreamContext& context = nn::gpu::GpuDevice::ContextOf(*queue);
  std::vector<nn::gpu::Allocation> blocks;
  gpu::Batch batch{};
  size_t link_words = 0;  // for each chunk
  size_t reserved_chunks = 0;
  size_t most_chunks = 1024;  // of a launch; fewer once memory has run out
  std::vector<ActiveToken> frontiers;
};

BatchSearch::BatchSearch(const DeviceGraph& graph, const SearchOptions& options,
                         QueueCapacities capacities, size_t link_bytes)
    : state_(std::make_unique<State>(graph.device_)) {
  gpu::Batch& batch = state_->batch;
  batch.graph = {reinterpret_cast<const uint32_t*>(graph.words_.get())};
  batch.options = options;
  batch.max_tokens =
      capacities.tokens < 1 ? 4 * std::clamp(options.max_active, 1024, 32768) : capacities.tokens;
  batch.max_candidates = capacities.candidates < 1 ? 3 * batch.max_tokens : capacities.candidates;
  batch.table_size = std::bit_ceil(2 * batch.token_room());
  state_->link_words = link_bytes / sizeof(uint32_t);
}

BatchSearch::~BatchSearch() = default;

size_t BatchSearch::bytes_per_stream() const {
  const gpu::Batch& batch = state_->batch;
  return batch.table_size * sizeof(gpu::Token) + batch.max_candidates * sizeof(gpu::Candidate) +
         batch.token_room() * (2 * sizeof(ActiveToken) + gpu::Batch::kLists * sizeof(uint32_t)) +
         2 * state_->LinkRoom(1) * sizeof(uint32_t);
}

void BatchSearch::Reserve(size_t chunks) {
  State& state = *state_;
  while (state.reserved_chunks < std::min(chunks, state.most_chunks)) {
    const size_t tried = std::min(std::bit_ceil(chunks), state.most_chunks);
    try {
      Allocate(tried);
    } catch (const nn::gpu::OutOfMemory&) {
      if (tried == 1) throw;
      state.most_chunks = tried / 2;
    }
  }
}

void BatchSearch::Allocate(size_t chunks) {
  State& state = *state_;
  state.reserved_chunks = 0;
  state.blocks.clear();
  gpu::Batch& batch = state.batch;
  const size_t tokens = chunks * batch.token_room();
  batch.link_room = state.LinkRoom(chunks);
  state.Allocate(batch.tables, chunks * batch.table_size);
  state.Allocate(batch.candidates, chunks * batch.max_candidates);
  state.Allocate(batch.active, tokens);
  state.Allocate(batch.numbers, tokens * gpu::Batch::kLists);
  state.Allocate(batch.new_frontiers, tokens);
  state.Allocate(batch.links, batch.link_room);
  state.Allocate(batch.kept_links, batch.link_room);
  state.context.stream().Fill(batch.tables, 0xFF, chunks * batch.table_size * sizeof(gpu::Token));
  state.reserved_chunks = chunks;
}

int64_t BatchSearch::Run(std::span<Chunk> chunks, SearchScratch& scratch) {
  Reserve(chunks.size());
  std::vector<Chunk*> waiting;
  for (Chunk& chunk : chunks) {
    chunk.alive = true;
    // Only the frontier at the start of an utterance can be this large.
    chunk.decoder->KeepBest(state_->batch.token_room());
    waiting.push_back(&chunk);
  }
  int64_t narrowed = 0;
  while (true) {
    std::erase_if(waiting,
                  [](const Chunk* chunk) { return !chunk->alive || chunk->scores.rows == 0; });
    if (waiting.empty()) return narrowed;
    narrowed += Launch(std::span(waiting).first(std::min(waiting.size(), state_->reserved_chunks)),
                       scratch);
  }
}

// Takes the frames that were searched off each chunk's scores.
int64_t BatchSearch::Launch(std::span<Chunk* const> chunks, SearchScratch& scratch) {
  State& state = *state_;
  gpu::Batch& batch = state.batch;
  std::vector<gpu::Task> tasks;
  state.frontiers.clear();
  batch.max_frames = 0;
  batch.width = chunks.front()->scores.width;
  for (const Chunk* chunk : chunks) {
    const Frontier& frontier = chunk->decoder->frontier();
    tasks.push_back({nn::gpu::MatrixView(chunk->scores).data, chunk->scores.rows,
                     static_cast<uint32_t>(state.frontiers.size()),
                     static_cast<uint32_t>(frontier.keys.size()), chunk->decoder->nodes(),
                     frontier.beam});
    AppendFrontier(frontier, state.frontiers);
    batch.max_frames = std::max(batch.max_frames, chunk->scores.rows);
  }
  nn::gpu::StreamContext& context = state.context;
  // The totals, the outcomes and the layers lie together, so that one copy brings them.
  const size_t outcomes_at = sizeof(gpu::Totals);
  const size_t layers_at = outcomes_at + chunks.size() * sizeof(gpu::Outcome);
  std::vector<std::byte> report(layers_at + chunks.size() * batch.max_frames * sizeof(gpu::Layer));
  auto* const on_device = context.results.Get<std::byte>(report.size());
  batch.totals = reinterpret_cast<gpu::Totals*>(on_device);
  batch.outcomes = reinterpret_cast<gpu::Outcome*>(on_device + outcomes_at);
  batch.layers = reinterpret_cast<gpu::Layer*>(on_device + layers_at);
  context.stream().Fill(on_device, 0, report.size());
  batch.tasks = context.Send(tasks);
  batch.frontiers = context.Send(state.frontiers);
  gpu::LaunchSearch(context.stream(), batch, static_cast<int>(chunks.size()));
  gpu::LaunchPruning(context.stream(), batch, static_cast<int>(chunks.size()));

  context.Download(on_device, report);
  const auto& totals = *reinterpret_cast<const gpu::Totals*>(report.data());
  const auto* outcomes = reinterpret_cast<const gpu::Outcome*>(&report[outcomes_at]);
  const auto* layers = reinterpret_cast<const gpu::Layer*>(&report[layers_at]);
  const auto active = context.Fetch(batch.new_frontiers, totals.active);
  state.frontiers.assign(active.begin(), active.end());
  const uint32_t* links = context.Fetch(batch.kept_links, totals.kept_words).data();
  int64_t narrowed = 0;
  for (size_t i = 0; i < chunks.size(); ++i) {
    const gpu::Outcome& outcome = outcomes[i];
    Chunk& chunk = *chunks[i];
    chunk.decoder->Extend(scratch, [&](Trellis& trellis, Frontier& frontier) {
      for (int frame = 0; frame < outcome.frames; ++frame) {
        AppendLayer(layers[i * batch.max_frames + frame], links, trellis);
      }
      ReplaceFrontier(std::span(state.frontiers).subspan(outcome.first_active, outcome.active),
                      frontier);
      frontier.best_cost += outcome.gain;
      frontier.beam = outcome.beam;
    });
    chunk.alive = outcome.alive;
    chunk.scores = chunk.scores.RowRange(outcome.frames, chunk.scores.rows - outcome.frames);
    narrowed += outcome.narrowed_frames;
  }
  return narrowed;
}

}  // namespace parley::speech
