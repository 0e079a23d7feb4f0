#include "base/worker_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/container.h"
#include "base/errors.h"

namespace parley {
namespace {

// Longer than the time between a live stream's chunks.
constexpr std::chrono::seconds kLiveAudioGap(2);

thread_local bool on_worker = false;

int UsableCpus() {
  cpu_set_t set;
  const int cpus = sched_getaffinity(0, sizeof(set), &set) == 0
                       ? CPU_COUNT(&set)
                       : static_cast<int>(std::thread::hardware_concurrency());
  // Rounded down: more workers than the quota would all be stopped for a part of each period.
  const double quota = ReadContainerLimits().cpus.value_or(cpus);
  return std::max(1, static_cast<int>(std::min<double>(cpus, quota)));
}

// The first caller fixes the size.
WorkerPool& SharedPool(int threads) {
  static auto* const pool = [threads] {
    // A task that has given its answer may still be tidying up when the program ends.
    std::atexit([] { WorkerPool::Shared().Halt(); });
    return new WorkerPool(threads);
  }();
  return *pool;
}

}  // namespace

absl::Status SetWorkerThreads(int count) {
  if (count < 1 || count > kMaxWorkerThreads) {
    return Invalid("the thread count is ", count, "; use 1 to ", kMaxWorkerThreads);
  }
  const int running = SharedPool(count).concurrency();
  if (running != count) {
    return absl::FailedPreconditionError(absl::StrCat(
        running, " worker threads already run; set the thread count before loading a model"));
  }
  return absl::OkStatus();
}

WorkerPool& WorkerPool::Shared() {
  static WorkerPool& pool = SharedPool(UsableCpus());
  return pool;
}

bool WorkerPool::OnWorker() { return on_worker; }

WorkerPool::WorkerPool(int threads) : spare_(threads) {
  // Workers inherit this mask, which leaves the process's signals to the program's own threads.
  // Without SIGXFSZ, a write past `ulimit -f` fails instead of ending the process.
  sigset_t blocked;
  sigset_t before;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXFSZ}) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this] {
      pthread_setname_np(pthread_self(), "parley-worker");
      on_worker = true;
      Work();
    });
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::Post(WorkClass work_class, Task task) {
  {
    const std::scoped_lock lock(mutex_);
    queues_[static_cast<size_t>(work_class)].push_back({std::move(task), WorkMeter::Current()});
    --spare_;
  }
  wake_.notify_one();
}

bool WorkerPool::has_live_audio() const {
  return std::chrono::steady_clock::now() < live_audio_until_.load();
}

void WorkerPool::Halt() {
  const bool on_own_worker =
      std::ranges::count(threads_, std::this_thread::get_id(), &std::thread::get_id) > 0;
  std::unique_lock lock(mutex_);
  halted_ = true;
  spare_ -= 2 * kMaxWorkerThreads;  // so that long tasks make way
  wake_.wait(lock, [&] { return running_ == (on_own_worker ? 1 : 0); });
}

void WorkerPool::Work() {
  const auto generation = queues_.begin() + static_cast<int>(WorkClass::kInteractive);
  const auto files = queues_.begin() + static_cast<int>(WorkClass::kFiles);
  std::unique_lock lock(mutex_);
  while (true) {
    auto queue = std::ranges::find_if(queues_, [](const auto& q) { return !q.empty(); });
    if (queue == generation && !files->empty() && share_.files_are_due()) queue = files;
    if (queue == queues_.end() || halted_) {
      if (stopping_) return;
      wake_.wait(lock);
      continue;
    }
    Posted next = std::move(queue->front());
    queue->pop_front();
    ++running_;
    lock.unlock();
    const auto work_class = static_cast<WorkClass>(queue - queues_.begin());
    const WorkMeter::Scope scope(next.meter);
    const auto began = std::chrono::steady_clock::now();
    if (work_class == WorkClass::kLiveAudio) live_audio_until_ = began + kLiveAudioGap;
    std::exchange(next.task, nullptr)();
    const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - began;
    if (next.meter != nullptr && work_class == WorkClass::kLiveAudio) next.meter->Add(took);
    lock.lock();
    share_.Count(work_class, took, !generation->empty(), !files->empty());
    --running_;
    ++spare_;
    if (halted_) wake_.notify_all();
  }
}

}  // namespace parley
