#include "load.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <mutex>
#include <optional>
#include <queue>
#include <thread>

#include "generated.h"
#include "speech/kaldi/network/planned_network.h"
#include "speech/kaldi/search/gpu/batch_search.h"

namespace parley::check {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kChunkFrames = 51;
constexpr int kChunksInUtterance = 20;
constexpr speech::SearchOptions kSearch{.beam = 10, .lattice_beam = 7, .max_active = 10'000};
// It leaves a few thousand tokens within the beam, as speech does in a large graph.
constexpr float kScoreSpread = 1.6F;

struct Stream {
  std::unique_ptr<speech::NetworkState> context;
  std::optional<speech::LatticeDecoder> decoder;
  size_t chunks = 0;  // also where in its utterance it is
  std::vector<speech::Link> best_path;
};

struct Due {
  bool operator<(const Due& other) const { return time > other.time; }

  double time;
  Stream* stream;
};

struct Tally {
  std::vector<double> latencies;
  double batches = 0;
  double tokens = 0;
  double network = 0;
  double search = 0;
  double busy = 0;
  int64_t narrowed = 0;
};

struct Model {
  std::unique_ptr<speech::AcousticNetwork> network;
  std::vector<uint32_t> blocks;
  std::optional<speech::DeviceGraph> graph;
  std::vector<float> features;  // each chunk is some stretch of them
};

// The streams that wait, and what has been measured. Thread-safe.
class Schedule {
 public:
  Schedule(std::span<Stream> streams, double seconds, bool paced) : end_(seconds), paced_(paced) {
    for (size_t i = 0; i < streams.size(); ++i) {
      streams[i].chunks = i;
      waiting_.push({paced ? Load::kChunkSeconds * i / streams.size() : 0, &streams[i]});
    }
  }

  double Now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // Waits for streams that are due. None come once the time is up.
  std::vector<Due> Take(size_t most) {
    std::vector<Due> batch;
    while (Now() < end_) {
      const double now = Now();
      std::unique_lock lock(mutex_);
      for (; !waiting_.empty() && waiting_.top().time <= now && batch.size() < most;
           waiting_.pop()) {
        batch.push_back(waiting_.top());
      }
      lock.unlock();
      if (!batch.empty()) break;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return batch;
  }

  void Return(std::span<const Due> batch, const Tally& step) {
    const double now = Now();
    const std::scoped_lock lock(mutex_);
    for (const Due& due : batch)
      waiting_.push({paced_ ? due.time + Load::kChunkSeconds : now, due.stream});
    if (now < end_ / 4) return;
    for (const Due& due : batch) tally_.latencies.push_back(now - due.time);
    tally_.batches += 1;
    tally_.tokens += step.tokens;
    tally_.network += step.network;
    tally_.search += step.search;
    tally_.busy += step.busy;
    tally_.narrowed += step.narrowed;
  }

  // Once no thread works.
  LoadResult Result() {
    std::vector<double>& latencies = tally_.latencies;
    const auto chunks = static_cast<double>(latencies.size());
    // Chunks that were never taken count with the time that they have waited.
    for (; paced_ && !waiting_.empty() && waiting_.top().time < end_; waiting_.pop()) {
      latencies.push_back(Now() - waiting_.top().time);
    }
    if (chunks == 0) return {.p50_ms = 1000 * end_, .p99_ms = 1000 * end_};
    std::ranges::sort(latencies);
    return {chunks * Load::kChunkSeconds / (std::max(Now(), end_) - end_ / 4),
            1000 * latencies[latencies.size() / 2],
            1000 * latencies[latencies.size() * 99 / 100],
            chunks / tally_.batches,
            tally_.tokens / chunks,
            tally_.network / tally_.busy,
            tally_.search / tally_.busy,
            tally_.narrowed};
  }

 private:
  const Clock::time_point start_ = Clock::now();
  const double end_;
  const bool paced_;
  std::mutex mutex_;  // guards the rest
  std::priority_queue<Due> waiting_;
  Tally tally_;
};

class Worker {
 public:
  Worker(const Model& model, unsigned seed)
      : model_(model),
        random_(seed),
        runner_(model.network->NewRunner()),
        search_(*model.graph, kSearch, {}) {}

  void Work(Schedule& schedule, size_t most) {
    for (std::vector<Due> batch; !(batch = schedule.Take(most)).empty();) {
      const double began = schedule.Now();
      std::vector<speech::BatchSearch::Chunk> jobs(batch.size());
      std::vector<speech::NetworkStep> steps;
      steps.reserve(batch.size());
      for (size_t i = 0; i < batch.size(); ++i) steps.push_back(Prepare(*batch[i].stream, jobs[i]));
      runner_->Run(steps);
      Tally step;
      step.network = schedule.Now() - began;
      step.narrowed = search_.Run(jobs, scratch_);
      step.search = schedule.Now() - began - step.network;
      for (const Due& due : batch) {
        Stream& stream = *due.stream;
        stream.decoder->BestPath(stream.best_path);
        step.tokens += stream.decoder->frontier().keys.size();
        if (++stream.chunks % kChunksInUtterance != 0) continue;
        std::move(*stream.decoder).Finish();
        stream.decoder.reset();
      }
      step.busy = schedule.Now() - began;
      schedule.Return(batch, step);
    }
  }

 private:
  speech::NetworkStep Prepare(Stream& stream, speech::BatchSearch::Chunk& job) {
    const speech::NetworkShape& shape = model_.network->shape();
    int frames = kChunkFrames;
    if (!stream.decoder) {
      stream.context = model_.network->NewState();
      stream.decoder.emplace(model_.graph->on_host(), kSearch, nullptr, scratch_);
      frames = shape.first_end - shape.first_begin;
    }
    job.decoder = &*stream.decoder;
    const auto values =
        std::span(model_.features).subspan(random_.Int(0, model_.features.size() / 2));
    return {stream.context.get(),
            values.first(frames * shape.feature_dim),
            values.first(shape.ivector_dim),
            {},
            &job.scores};
  }

  const Model& model_;
  test::Random random_;
  std::unique_ptr<speech::NetworkRunner> runner_;
  speech::BatchSearch search_;
  speech::SearchScratch scratch_;
};

}  // namespace

struct Load::State {
  Model model;
  size_t parameters = 0;
  size_t batch = 0;
  std::deque<Worker> workers;
};

Load::Load(const nn::gpu::GpuDevice& device, const LoadOptions& options)
    : state_(std::make_unique<State>()) {
  test::Random random(1);
  const NetworkSizes sizes =
      options.small ? NetworkSizes{4, 64, 16, 200} : NetworkSizes{16, 1536, 160, 6000};
  speech::Plan plan = GenerateNetwork(sizes, random, kScoreSpread);
  for (const speech::PlanOp& op : plan.ops)
    state_->parameters += op.weights.size() + op.bias.size();
  Model& model = state_->model;
  model.network = speech::MakePlannedNetwork(
      std::move(plan), kChunkFrames, 3,
      options.half ? nn::WeightType::kReduced : nn::WeightType::kFp32, device);
  model.blocks = GenerateGraph({options.small ? 2000 : 530'000, sizes.pdfs, 400}, random);
  model.graph.emplace(model.blocks, device);
  model.features = random.Reals(1 << 20, -1, 1);
  state_->batch = options.batch;
  for (int i = 0; i < options.threads; ++i) state_->workers.emplace_back(model, i);
}

Load::~Load() = default;

size_t Load::parameters() const { return state_->parameters; }
size_t Load::arcs() const { return CountArcs(state_->model.blocks); }

LoadResult Load::Run(int streams, double seconds, bool paced) {
  std::vector<Stream> all(streams);
  Schedule schedule(all, seconds, paced);
  std::vector<std::future<void>> threads;
  for (Worker& worker : state_->workers) {
    threads.push_back(
        std::async(std::launch::async, [&] { worker.Work(schedule, state_->batch); }));
  }
  for (std::future<void>& thread : threads) thread.get();
  return schedule.Result();
}

}  // namespace parley::check
