#include "llm/runtime/runtime.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/memory_budget.h"
#include "base/status_macros.h"
#include "devices/devices.h"
#include "llm/runtime/forward_pass.h"
#include "llm/runtime/slice_planner.h"
#include "transformer/team.h"

namespace parley::llm {
namespace {

using nn::kPageTokens;
using SteadyClock = std::chrono::steady_clock;

// One page is kept spare, for the copy where a sequence of full length departs from another.
constexpr size_t kMinPages = 2;
constexpr size_t kMaxPages = 1 << 22;

struct LoadedModel {
  Architecture architecture;
  std::unique_ptr<ModelWeights> weights;
  std::unique_ptr<nn::KvPages> pages;
  RuntimeInfo info;
};

class PassLogits final : public DeviceLogits {
 public:
  PassLogits(ForwardPass& pass, int index) : pass_(pass), index_(index) {}

  std::span<float> Read() override { return pass_.Logits(index_); }
  std::optional<TokenId> Sample(int count, const nn::gpu::SamplingParams& draw) override {
    return pass_.Sample(index_, count, draw);
  }

 private:
  ForwardPass& pass_;
  int index_;
};

// One task at a time runs slices for as long as jobs wait, with idle workers as its team.
class Scheduler final : public Runtime, public std::enable_shared_from_this<Scheduler> {
 public:
  Scheduler(LoadedModel model, const nn::Device& device, const RuntimeOptions& options,
            Executor& executor)
      : model_(std::move(model)),
        on_slice_(options.on_slice),
        executor_(executor),
        team_(executor, WorkClass::kInteractive),
        cache_(std::in_place, model_.info.cache_tokens / kPageTokens),
        pass_(model_.architecture, *model_.weights, device, *model_.pages, team_) {}

  const RuntimeInfo& info() const override { return model_.info; }

  void Submit(Job job) override {
    std::unique_lock lock(mutex_);
    arrived_.push_back({.job = std::move(job)});
    if (std::exchange(running_, true)) return;
    lock.unlock();
    Post();
  }

 private:
  void Post() {
    executor_.Post(WorkClass::kInteractive, [self = shared_from_this()] { self->Work(); });
  }

  void Work() {
    do {
      if (!slice_ && !TakeJobs()) return;
      try {
        Advance();
      } catch (const std::exception& error) {
        FailAll(
            StatusFromException(error, "out of memory; try again later, or use a smaller model"));
      }
    } while (executor_.spare() >= 0);
    team_.Dismiss();
    Post();
  }

  // False if there are none, and this task has given up its turn.
  bool TakeJobs() {
    while (true) {
      std::unique_lock lock(mutex_);
      if (arrived_.empty() && jobs_.empty()) {
        team_.Dismiss();
        running_ = false;
        return false;
      }
      std::list<WaitingJob> fresh = std::exchange(arrived_, {});
      lock.unlock();
      EndFaulty(fresh, [this](const Job& job) { return Check(job); });
      for (WaitingJob& waiting : fresh) waiting.keys = CacheKeys(waiting.job);
      jobs_.splice(jobs_.end(), fresh);
      EndFaulty(jobs_, [](const Job& job) {
        return job.cancelled && *job.cancelled ? absl::CancelledError("the call was cancelled")
                                               : absl::OkStatus();
      });
      if (!jobs_.empty()) return true;
    }
  }

  template <typename FindFault>
  static void EndFaulty(std::list<WaitingJob>& jobs, const FindFault& find_fault) {
    jobs.remove_if([&](WaitingJob& waiting) {
      const absl::Status fault = find_fault(waiting.job);
      if (!fault.ok()) std::move(waiting.job.done)(fault);
      return !fault.ok();
    });
  }

  absl::Status Check(const Job& job) const {
    const int64_t length = std::ssize(job.tokens);
    if (length < 1 || length > info().context_length) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the sequence has ", length, " tokens, but must have 1 to ", info().context_length));
    }
    const auto [least, most] = std::ranges::minmax(job.tokens);
    if (least < 0 || most >= info().vocabulary_size) {
      return absl::InvalidArgumentError(absl::StrCat("the token id ", least < 0 ? least : most,
                                                     " is not from 0 to ",
                                                     info().vocabulary_size - 1));
    }
    const auto fits = [&](const Insert& insert) {
      const int64_t rows = insert.embeddings->rows;
      return insert.position >= 0 && insert.position + rows <= length &&
             std::ssize(insert.embeddings->values) == rows * info().embedding_size;
    };
    if (job.inserts && !std::ranges::all_of(*job.inserts, fits)) {
      return absl::InvalidArgumentError("a job's embeddings do not fit its tokens or the model");
    }
    if (std::min(job.outputs, job.tentative) >= 0 &&
        std::max(job.outputs, job.tentative) <= length) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError("a job names more outputs or guesses than it has tokens");
  }

  void Advance() {
    if (!info().on_gpu) team_.Recruit();
    if (!slice_) {
      began_ = SteadyClock::now();
      const size_t page_bytes = info().cache_bytes_per_token * kPageTokens;
      // A GPU's pages are all there from the start, and take none of the host's memory.
      const size_t room =
          info().on_gpu ? kMaxPages : MemoryBudget::Shared().CacheRoom() / page_bytes;
      slice_ = PlanSlice(jobs_, *cache_, room);
      computed_ = slice_->batch.tokens.empty();
      if (!computed_) pass_.Begin(slice_->batch);
    }
    if (computed_) {
      Deliver();
    } else {
      computed_ = pass_.Advance();
    }
  }

  void Deliver() {
    if (on_slice_ && !slice_->batch.tokens.empty()) {
      on_slice_({.jobs = static_cast<int>(slice_->batch.segments.size()),
                 .rows = static_cast<int>(slice_->batch.tokens.size()),
                 .cached_tokens = cache_->cached_tokens(),
                 .time = SteadyClock::now() - began_});
    }
    int output = 0;
    for (const Slice::Share& share : slice_->shares) {
      WaitingJob& waiting = *share.job;
      for (int i = 0; i < share.outputs; ++i) {
        PassLogits logits(pass_, output++);
        if (waiting.job.on_device_logits) {
          waiting.job.on_device_logits(waiting.delivered++, logits);
        } else {
          waiting.job.on_logits(waiting.delivered++, logits.Read());
        }
      }
      if (!share.last) continue;
      WaitingJob finished = std::move(waiting);
      jobs_.erase(share.job);
      std::move(finished.job.done)(finished.report);
    }
    slice_.reset();
  }

  // The cache may list pages that were never written, so it starts afresh.
  void FailAll(const absl::Status& failure) {
    slice_.reset();
    cache_.emplace(info().cache_tokens / kPageTokens);
    EndFaulty(jobs_, [&](const Job&) { return failure; });
  }

  const LoadedModel model_;
  const std::function<void(const SliceReport&)> on_slice_;
  Executor& executor_;

  std::mutex mutex_;
  std::list<WaitingJob> arrived_;  // guarded by mutex_
  bool running_ = false;           // guarded by mutex_

  // These belong to the running task.
  transformer::Team team_;
  std::optional<PageCache> cache_;
  ForwardPass pass_;
  std::list<WaitingJob> jobs_;
  std::optional<Slice> slice_;
  bool computed_ = false;  // the slice has only to be delivered
  SteadyClock::time_point began_;
};

absl::Status AllocateCache(const RuntimeOptions& options, const nn::Device& device,
                           LoadedModel& model) {
  const Architecture& shape = model.architecture;
  RuntimeInfo& info = model.info;
  const nn::KvShape kv{static_cast<int>(shape.layers.size()), shape.kv_heads, shape.head_size,
                       info.precision != Precision::kFp32};
  const size_t page_bytes = device.PageBytes(kv);
  const size_t pages = std::min(options.cache_bytes / page_bytes, kMaxPages);
  if (pages < kMinPages) {
    return absl::InvalidArgumentError(absl::StrCat("the KV cache has ", options.cache_bytes,
                                                   " bytes, but this model needs at least ",
                                                   kMinPages * page_bytes));
  }
  model.pages = device.AllocatePages(kv, static_cast<int>(pages));
  info.cache_bytes_per_token = page_bytes / kPageTokens;
  info.cache_tokens = static_cast<int>(pages) * kPageTokens;
  const int wanted = options.max_context > 0 ? std::min(options.max_context, shape.context_length)
                                             : shape.context_length;
  info.context_length = std::min(wanted, info.cache_tokens - kPageTokens);
  if (info.context_length < wanted) {
    info.notes.push_back(absl::StrCat("the size of the KV cache limits the context to ",
                                      info.context_length, " of ", wanted, " tokens"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Runtime>> LoadRuntime(const std::filesystem::path& folder,
                                                     const RuntimeOptions& options,
                                                     Executor& executor) try {
  PARLEY_ASSIGN_OR_RETURN(const Placement placement, Place(options.device, options.precision));
  const nn::Device& device = placement.device;
  LoadedModel model;
  PARLEY_ASSIGN_OR_RETURN(model.architecture, ReadArchitecture(folder / "config.json"));
  PARLEY_ASSIGN_OR_RETURN(
      model.weights,
      ModelWeights::Load(folder, model.architecture, {placement.precision, options.cache_dir},
                         device, executor));
  model.info = {.architecture = model.architecture.name,
                .precision = model.weights->storage.precision,
                .vocabulary_size = model.architecture.vocabulary_size,
                .embedding_size = model.architecture.hidden_size,
                .parameters = model.weights->storage.parameters,
                .weight_bytes = model.weights->step_bytes,
                .notes = model.weights->storage.Notes(),
                .on_gpu = options.device.is_gpu()};
  model.info.notes.insert(model.info.notes.end(), placement.notes.begin(), placement.notes.end());
  PARLEY_RETURN_IF_ERROR(AllocateCache(options, device, model));
  return std::make_shared<Scheduler>(std::move(model), device, options, executor);
} catch (const std::exception& error) {
  return StatusFromException(error, absl::StrCat("out of memory while loading ", folder.string(),
                                                 "; use a lower precision or a smaller cache"));
}

}  // namespace parley::llm
