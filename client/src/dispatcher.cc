#include "dispatcher.h"

#include <condition_variable>
#include <cstdint>
#include <map>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace parley::client::internal {
namespace {

constexpr size_t kMaxThreads = 4096;
// If tasks wait and none has started for this long, the threads are taken to be blocked.
constexpr std::chrono::milliseconds kStallLimit{10};
constexpr std::chrono::seconds kIdleLimit{10};
// A busy strand gives way to the others after this many tasks.
constexpr int kTasksInARow = 16;

thread_local const Strand* current_strand = nullptr;

class Pool {
 public:
  // Never destroyed, so that clients may be static objects.
  static Pool& Get() {
    static auto* const pool = new Pool;
    return *pool;
  }

  void Post(Task task) {
    std::unique_lock lock(mutex_);
    const bool wake = Enqueue(std::move(task));
    lock.unlock();
    if (wake) has_work_.notify_one();
  }

  void PostAt(Clock::time_point time, Task task) {
    const std::scoped_lock lock(mutex_);
    const auto added = timers_.emplace(time, std::move(task));
    if (added == timers_.begin()) needs_watch_.notify_one();
  }

 private:
  Pool() { std::thread(&Pool::Watch, this).detach(); }

  // True if an idle thread is there to be woken.
  bool Enqueue(Task task) {
    tasks_.push_back(std::move(task));
    if (tasks_.size() <= idle_) return true;
    if (threads_ < usual_threads_) AddThread();
    if (!std::exchange(backlog_, true)) needs_watch_.notify_one();
    return false;
  }

  void AddThread() {
    try {
      std::thread(&Pool::Work, this).detach();
      ++threads_;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): Watch tries again
    }
  }

  void Work() {
    std::unique_lock lock(mutex_);
    while (true) {
      ++idle_;
      const bool found = has_work_.wait_for(lock, kIdleLimit, [this] { return !tasks_.empty(); });
      --idle_;
      if (!found) break;
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      ++started_;
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
    }
    --threads_;
  }

  void Watch() {
    std::unique_lock lock(mutex_);
    while (true) {
      while (!timers_.empty() && timers_.begin()->first <= Clock::now()) {
        if (Enqueue(std::move(timers_.extract(timers_.begin()).mapped()))) has_work_.notify_one();
      }
      if (backlog_) {
        const uint64_t before = started_;
        needs_watch_.wait_for(lock, kStallLimit, [] { return false; });
        backlog_ = tasks_.size() > idle_;
        if (backlog_ && started_ == before && threads_ < kMaxThreads) AddThread();
      } else if (timers_.empty()) {
        needs_watch_.wait(lock);
      } else {
        needs_watch_.wait_until(lock, timers_.begin()->first);
      }
    }
  }

  const size_t usual_threads_ = std::max(2U, std::thread::hardware_concurrency());
  std::mutex mutex_;  // guards the rest
  std::condition_variable has_work_;
  std::condition_variable needs_watch_;
  std::deque<Task> tasks_;
  std::multimap<Clock::time_point, Task> timers_;
  size_t threads_ = 0;
  size_t idle_ = 0;
  uint64_t started_ = 0;
  bool backlog_ = false;
};

// The tasks that are blocked in a Waiting.
struct Waiters {
  static Waiters& Get() {
    static auto* const waiters = new Waiters;
    return *waiters;
  }

  // The search ends, since a wait that would close a cycle is never entered.
  bool Leads(const void* from, const Strand& to) const {
    if (to.BelongsTo(from)) return true;
    return std::any_of(awaited.begin(), awaited.end(), [&](const auto& waiter) {
      return waiter.first->BelongsTo(from) && Leads(waiter.second, to);
    });
  }

  std::mutex mutex;
  std::map<const Strand*, const void*> awaited;  // guarded by mutex
};

}  // namespace

void Post(Task task) { Pool::Get().Post(std::move(task)); }

void PostAfter(std::chrono::microseconds delay, Task task) {
  Pool::Get().PostAt(Clock::now() + Bounded(delay), std::move(task));
}

void Strand::Post(Task task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  if (std::exchange(scheduled_, true)) return;
  lock.unlock();
  internal::Post([self = shared_from_this()] { self->Drain(); });
}

bool Strand::IsCurrent() const { return current_strand == this; }

void Strand::Drain() {
  for (int i = 0;; ++i) {
    std::unique_lock lock(mutex_);
    scheduled_ = !tasks_.empty();
    if (!scheduled_) return;
    if (i == kTasksInARow) break;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    current_strand = this;
    std::exchange(task, nullptr)();
    current_strand = nullptr;
  }
  internal::Post([self = shared_from_this()] { self->Drain(); });
}

Waiting::Waiting(const void* strand_or_group)
    : running_(current_strand), awaited_(strand_or_group) {
  if (running_ == nullptr) return;
  Waiters& waiters = Waiters::Get();
  const std::scoped_lock lock(waiters.mutex);
  would_deadlock_ = waiters.Leads(awaited_, *running_);
  if (!would_deadlock_) waiters.awaited[running_] = awaited_;
}

Waiting::~Waiting() {
  if (running_ == nullptr || would_deadlock_) return;
  Waiters& waiters = Waiters::Get();
  const std::scoped_lock lock(waiters.mutex);
  waiters.awaited.erase(running_);
}

}  // namespace parley::client::internal
