#include "serving/batching/dynamic_batcher.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::serving {
namespace {

// How many requests of other shapes a batch may pass over.
constexpr int kMaxPassedOver = 64;

bool CanJoin(const Inference& a, const Inference& b) {
  return a.inputs.size() == b.inputs.size() &&
         std::ranges::all_of(a.inputs, [&](const Tensor& own) {
           const Tensor* other = FindTensor(b.inputs, own.name);
           return other != nullptr && std::ranges::equal(std::span(own.shape).subspan(1),
                                                         std::span(other->shape).subspan(1));
         });
}

bool IsLost(const BatchEntry& entry) { return entry.carrier && entry.carrier->lost(); }

Clock::Duration TimeoutOf(const Inference& request, const QueuePolicy& policy) {
  if (!policy.allow_timeout_override || request.timeout.count() <= 0) return policy.timeout;
  return policy.timeout.count() > 0 ? std::min(policy.timeout, request.timeout) : request.timeout;
}

int InstancesOf(const ModelSpec& model, const Executor& executor) {
  if (model.batching && model.batching->preserve_ordering) return 1;
  return model.instances > 0 ? model.instances : executor.concurrency();
}

template <typename... Pieces>
absl::Status Full(std::string_view model, const Pieces&... limit) {
  return absl::UnavailableError(absl::StrCat("the queue of model ", Quote(model),
                                             " is full: ", limit..., "; try again later"));
}

}  // namespace

absl::Status QueueLimits::Check(std::string_view model, size_t requests, size_t bytes,
                                size_t more) const {
  if (requests >= max_requests) return Full(model, requests, " requests wait (--max-model-queue)");
  if (requests > 0 && bytes + more > max_bytes) {
    return Full(model, bytes, " bytes wait (--max-model-queue-bytes)");
  }
  return absl::OkStatus();
}

DynamicBatcher::DynamicBatcher(const ModelSpec& model, QueueLimits limits, RunBatch run,
                               Executor& executor, Clock& clock)
    : model_name_(model.name),
      policy_(model.batching.value_or(BatchingPolicy())),
      has_batch_dimension_(model.max_batch_size > 0),
      max_items_(model.batching ? model.max_batch_size : 0),
      limits_(limits),
      run_(std::move(run)),
      executor_(executor),
      clock_(clock),
      free_instances_(InstancesOf(model, executor)) {}

const QueuePolicy& DynamicBatcher::PolicyOf(uint64_t level) const {
  const auto own = policy_.queues.find(level);
  return own == policy_.queues.end() ? policy_.default_queue : own->second;
}

void DynamicBatcher::Submit(Request request, Reply reply) {
  auto& inference = std::get<Inference>(request.body);
  const bool has_level = inference.priority >= 1 && inference.priority <= policy_.priority_levels;
  const uint64_t level = has_level ? inference.priority : policy_.default_priority;
  const Clock::Duration timeout = TimeoutOf(inference, PolicyOf(level));
  const bool batched = has_batch_dimension_ && !inference.inputs.empty();
  const int items = batched ? static_cast<int>(inference.inputs[0].shape[0]) : 1;
  Waiting waiting{.entry = {std::move(inference), request.carrier, std::move(reply), items},
                  .bytes = request.bytes,
                  .arrived = clock_.Now()};
  if (request.carrier != nullptr) request.carrier->Watch(weak_from_this());

  std::unique_lock lock(mutex_);
  absl::Status refusal = IsLost(waiting.entry) ? CallCancelled() : CheckRoom(level, waiting.bytes);
  if (!refusal.ok()) {
    lock.unlock();
    waiting.entry.reply({.status = std::move(refusal)});
    return;
  }
  const Place place{.level = level, .serial = ++serial_};
  if (timeout.count() > 0) {
    waiting.timeout =
        clock_.RunAt(waiting.arrived + timeout, [weak = weak_from_this(), place, timeout] {
          if (const auto self = weak.lock()) self->OnTimeout(place, timeout);
        });
  }
  bytes_ += waiting.bytes;
  ++waiting_by_level_[level];
  queue_.emplace(place, std::move(waiting));
  Schedule(std::move(lock));
}

absl::Status DynamicBatcher::CheckRoom(uint64_t level, size_t bytes) {
  const size_t own_limit = PolicyOf(level).max_size;
  const auto at_level = waiting_by_level_.find(level);
  if (own_limit > 0 && at_level != waiting_by_level_.end() && at_level->second >= own_limit) {
    return Full(model_name_, "its max_queue_size is ", own_limit);
  }
  return limits_.Check(model_name_, queue_.size(), bytes_, bytes);
}

DynamicBatcher::Choice DynamicBatcher::Choose() {
  Choice choice{.batch = {queue_.begin()}};
  const Inference& first = queue_.begin()->second.entry.request;
  Clock::Time oldest = queue_.begin()->second.arrived;
  int items = queue_.begin()->second.entry.items;
  size_t preferred = 0;  // the longest start of the batch that has a preferred size
  int passed_over = 0;
  bool can_grow = true;
  for (auto next = std::next(queue_.begin());; ++next) {
    if (std::ranges::count(policy_.preferred_sizes, items) > 0) preferred = choice.batch.size();
    can_grow = items < max_items_;
    if (!can_grow || next == queue_.end()) break;
    const BatchEntry& entry = next->second.entry;
    const bool joins = CanJoin(first, entry.request);
    can_grow = joins ? entry.items <= max_items_ - items
                     : !policy_.preserve_ordering && ++passed_over <= kMaxPassedOver;
    if (!can_grow) break;
    if (!joins) continue;
    choice.batch.push_back(next);
    items += entry.items;
    oldest = std::min(oldest, next->second.arrived);
  }
  const bool may_delay = policy_.max_delay.count() > 0;
  if (may_delay && clock_.Now() >= oldest + policy_.max_delay) return choice;
  if (preferred > 0) {
    choice.batch.resize(preferred);
  } else if (may_delay && can_grow) {
    choice.wait_until = oldest + policy_.max_delay;
  }
  return choice;
}

void DynamicBatcher::Schedule(std::unique_lock<std::mutex> lock) {
  if (posted_ || free_instances_ == 0) return;
  std::optional<Clock::Time> wait_until;
  if (!queue_.empty() && policy_.max_delay.count() > 0) wait_until = Choose().wait_until;
  if (delay_timer_ && delay_timer_->time == wait_until) return;
  if (delay_timer_) clock_.Cancel(*std::exchange(delay_timer_, std::nullopt));
  if (wait_until) {
    delay_timer_ = clock_.RunAt(*wait_until, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->Schedule(std::unique_lock(self->mutex_));
    });
  } else if (!queue_.empty()) {
    posted_ = true;
    --free_instances_;
    lock.unlock();  // or the worker would wake only to wait for it
    executor_.Post(WorkClass::kInteractive, [self = shared_from_this()] { self->Work(); });
  }
}

BatchEntry DynamicBatcher::Remove(Queue::iterator waiting) {
  auto node = queue_.extract(waiting);
  if (node.mapped().timeout) clock_.Cancel(*node.mapped().timeout);
  bytes_ -= node.mapped().bytes;
  if (--waiting_by_level_[node.key().level] == 0) waiting_by_level_.erase(node.key().level);
  return std::move(node.mapped().entry);
}

void DynamicBatcher::Work() {
  std::vector<BatchEntry> batch;
  {
    std::unique_lock lock(mutex_);
    if (const Choice choice = queue_.empty() ? Choice() : Choose(); !choice.wait_until) {
      for (const auto waiting : choice.batch) batch.push_back(Remove(waiting));
    }
    posted_ = false;
    Schedule(std::move(lock));
  }
  if (!batch.empty()) run_(batch);
  std::unique_lock lock(mutex_);
  ++free_instances_;
  Schedule(std::move(lock));
}

void DynamicBatcher::OnCarrierLost() {
  std::vector<BatchEntry> cancelled;
  std::unique_lock lock(mutex_);
  for (auto next = queue_.begin(); next != queue_.end();) {
    const auto waiting = next++;
    if (IsLost(waiting->second.entry)) cancelled.push_back(Remove(waiting));
  }
  Schedule(std::move(lock));
  for (BatchEntry& entry : cancelled) entry.reply({.status = CallCancelled()});
}

void DynamicBatcher::OnTimeout(Place place, Clock::Duration timeout) {
  std::unique_lock lock(mutex_);
  const auto waiting = queue_.find(place);
  if (waiting == queue_.end()) return;
  if (PolicyOf(place.level).delay) {
    auto node = queue_.extract(waiting);
    node.key().late = true;
    queue_.insert(std::move(node));
    Schedule(std::move(lock));
    return;
  }
  BatchEntry entry = Remove(waiting);
  Schedule(std::move(lock));
  entry.reply({.status = absl::UnavailableError(absl::StrCat(
                   "the request's timeout of ", timeout / std::chrono::microseconds(1),
                   " us passed in the queue of model ", Quote(model_name_), "; try again later"))});
}

}  // namespace parley::serving
