#include "serving/models/onnx/embedding_queue.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "serving/errors.h"

namespace parley::serving {
namespace {

using embedding::Tokens;

// A slice has this many tokens, unless one text has more. Where it cannot pause, it has only as
// many as are computed in this time.
constexpr double kMaxSliceTokens = 252;
constexpr std::chrono::duration<double> kSlice = std::chrono::milliseconds(20);
// A request of up to this size is a query, and this much is tokenized in one task.
constexpr size_t kQueryBytes = 4 << 10;
// How many requests a slice looks through.
constexpr size_t kMaxJobsSearched = 64;

}  // namespace

struct EmbeddingQueue::Job {
  bool lost() const { return carrier != nullptr && carrier->lost(); }

  Embedding request;
  std::shared_ptr<Carrier> carrier;
  Reply reply;
  size_t bytes = 0;
  Lane* lane = nullptr;
  std::vector<Tokens> rows;
  Embeddings result;

  // Guarded by mutex_, once the job is in its lane.
  std::multimap<int, size_t, std::greater<>> waiting;  // rows by length, the longest first
  size_t running = 0;
  std::optional<Clock::Time> began;
  absl::Status status;
};

EmbeddingQueue::EmbeddingQueue(const Model& model, embedding::SentenceEncoder encoder,
                               OnnxBackendOptions options)
    : name_(model.spec().name),
      instances_(model.spec().instances),
      statistics_(model.shared_statistics()),
      encoder_(std::move(encoder)),
      options_(std::move(options)),
      slice_tokens_(encoder_.native() ? kMaxSliceTokens : 1) {}

void EmbeddingQueue::Submit(Request request, Reply reply) {
  auto& embedding = std::get<Embedding>(request.body);
  if (embedding.dimensions > encoder_.dimensions()) {
    return reply({.status = Blame("dimensions", CheckRange("dimensions", embedding.dimensions, 1,
                                                           encoder_.dimensions()))});
  }
  const size_t count = embedding.inputs.size();
  const size_t bytes = request.bytes + count * encoder_.dimensions() * sizeof(float);
  const auto job = std::make_shared<Job>(std::move(embedding), request.carrier, std::move(reply),
                                         bytes, &lanes_[request.bytes <= kQueryBytes ? 0 : 1]);
  job->result.vectors.resize(count);
  std::unique_lock lock(mutex_);
  absl::Status admitted = Admit(bytes);
  lock.unlock();
  if (!admitted.ok()) return job->reply({.status = std::move(admitted)});
  options_.batched.executor->Post(job->lane->work_class,
                                  [self = shared_from_this(), job] { self->Tokenize(job); });
}

absl::Status EmbeddingQueue::Admit(size_t bytes) {
  PARLEY_RETURN_IF_ERROR(options_.batched.limits.Check(name_, jobs_, bytes_, bytes));
  ++jobs_;
  bytes_ += bytes;
  return absl::OkStatus();
}

// All inputs are checked before any is computed.
void EmbeddingQueue::Tokenize(const JobPtr& job) {
  std::vector<Embedding::Input>& inputs = job->request.inputs;
  job->status = Catch([&] {
    for (size_t bytes = 0; bytes < kQueryBytes && job->rows.size() < inputs.size();) {
      const size_t index = job->rows.size();
      const auto* text = std::get_if<std::string>(&inputs[index]);
      const int most = job->request.truncate_to;
      absl::StatusOr<Tokens> row = text != nullptr
                                       ? encoder_.Tokenize(*text, most)
                                       : encoder_.Accept(std::get<Tokens>(inputs[index]), most);
      if (!row.ok()) {
        const std::string name = inputs.size() == 1 ? "input" : absl::StrCat("input[", index, "]");
        return Blame(name, {row.status().code(), absl::StrCat(name, " ", row.status().message())});
      }
      bytes += text != nullptr ? text->size() : row->size();
      job->result.tokens += static_cast<int>(row->size());
      job->waiting.emplace(encoder_.PaddedLength(*row), index);
      job->rows.push_back(*std::move(row));
    }
    return job->lost() ? CallCancelled() : absl::OkStatus();
  });
  if (!job->status.ok() || inputs.empty()) return Finish(*job);
  if (job->rows.size() < inputs.size()) {
    return options_.batched.executor->Post(
        job->lane->work_class, [self = shared_from_this(), job] { self->Tokenize(job); });
  }
  inputs.clear();
  const std::lock_guard lock(mutex_);
  job->lane->jobs.push_back(job);
  Schedule();
}

bool EmbeddingQueue::HasWorker(const Lane& lane) const {
  int workers = options_.batched.executor->concurrency();
  int running = lane.running;
  if (!encoder_.native()) {
    // A run cannot be interrupted, and one long text can make it last.
    if (workers > 1 && options_.has_live_audio()) --workers;
    running = lanes_[0].running + lanes_[1].running;
  }
  return running < workers && (instances_ == 0 || running < instances_);
}

void EmbeddingQueue::Schedule() {
  for (Lane& lane : lanes_) {
    if (lane.jobs.empty() || !HasWorker(lane) || std::exchange(lane.posted, true)) continue;
    options_.batched.executor->Post(lane.work_class,
                                    [self = shared_from_this(), &lane] { self->Work(lane); });
  }
}

std::vector<EmbeddingQueue::Row> EmbeddingQueue::Choose(Lane& lane) {
  std::vector<Row> rows;
  const int length = lane.jobs.front()->waiting.begin()->first;
  const int shortest = encoder_.native() ? 1 : length;
  int room = std::max(length, encoder_.batches() ? static_cast<int>(slice_tokens_) : 0);
  auto next = lane.jobs.begin();
  for (size_t i = 0; i < kMaxJobsSearched && next != lane.jobs.end(); ++i) {
    const JobPtr job = *next;
    while (true) {
      const auto row = job->waiting.lower_bound(encoder_.native() ? room : std::min(room, length));
      if (row == job->waiting.end() || row->first < shortest) break;
      rows.push_back({job, row->second});
      room -= row->first;
      job->waiting.erase(row);
      ++job->running;
      if (!job->began) job->began = options_.batched.clock->Now();
    }
    next = job->waiting.empty() ? lane.jobs.erase(next) : std::next(next);
  }
  if (!rows.front().job->waiting.empty()) {
    lane.jobs.splice(lane.jobs.end(), lane.jobs, lane.jobs.begin());
  }
  return rows;
}

void EmbeddingQueue::Work(Lane& lane) {
  std::vector<JobPtr> dropped;
  std::vector<Row> rows;
  std::unique_lock lock(mutex_);
  lane.posted = false;
  while (!lane.jobs.empty() && (lane.jobs.front()->lost() || !lane.jobs.front()->status.ok())) {
    const JobPtr job = lane.jobs.front();
    lane.jobs.pop_front();
    job->status.Update(CallCancelled());
    job->waiting.clear();
    if (job->running == 0) dropped.push_back(job);
  }
  if (!lane.jobs.empty() && HasWorker(lane)) {
    rows = Choose(lane);
    ++lane.running;
    Schedule();
  }
  lock.unlock();
  for (const JobPtr& job : dropped) Finish(*job);
  if (rows.empty()) return;
  std::vector<const Tokens*> tokens(rows.size());
  for (size_t i = 0; const Row& row : rows) tokens[i++] = &row.job->rows[row.index];
  encoder_.Encode(std::move(tokens), *options_.batched.executor, lane.work_class,
                  std::bind_front(&EmbeddingQueue::OnEncoded, shared_from_this(), std::move(rows),
                                  options_.batched.clock->Now()));
}

void EmbeddingQueue::OnEncoded(const std::vector<Row>& rows, Clock::Time began,
                               embedding::SentenceEncoder::Results results) {
  const Timing timing{.began = began,
                      .infer = options_.batched.clock->Now() - began,
                      .items = static_cast<int>(rows.size())};
  statistics_->AddBatch(timing);
  std::vector<JobPtr> ended;
  double tokens = 0;
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < rows.size(); ++i) {
    Job& job = *rows[i].job;
    tokens += encoder_.PaddedLength(job.rows[rows[i].index]);
    job.status.Update(results[i].status());
    if (results[i].ok()) {
      encoder_.Finish(*results[i], job.request.dimensions);
      job.result.vectors[rows[i].index] = *std::move(results[i]);
    }
    if (--job.running == 0 && job.waiting.empty()) ended.push_back(rows[i].job);
  }
  if (!encoder_.native()) {
    const double fitting = std::min(kMaxSliceTokens, tokens * (kSlice / timing.infer));
    slice_tokens_ += (fitting - slice_tokens_) / 4;
  }
  --rows.front().job->lane->running;
  Schedule();
  lock.unlock();
  for (const JobPtr& job : ended) Finish(*job);
}

void EmbeddingQueue::Finish(Job& job) {
  {
    const std::lock_guard lock(mutex_);
    --jobs_;
    bytes_ -= job.bytes;
  }
  if (!job.status.ok()) return std::exchange(job.reply, nullptr)({.status = job.status});
  const Clock::Time now = options_.batched.clock->Now();
  const Timing timing{.began = job.began.value_or(now),
                      .infer = now - job.began.value_or(now),
                      .items = static_cast<int>(job.rows.size())};
  std::exchange(job.reply, nullptr)({.event = std::move(job.result), .timing = timing});
}

}  // namespace parley::serving
