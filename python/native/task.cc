#include "task.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace parley::python {
namespace {

constexpr auto kProgressInterval = std::chrono::milliseconds(100);

// As in parley/_waiting.py.
enum Kind { kProgress, kItem, kResult };

// A descriptor that is readable while a task that was polled with it has news.
class Bell {
 public:
  Bell() {
    if (fd_ >= 0) return;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;
  ~Bell() { close(fd_); }

  int fd() const { return fd_; }

  void Ring(uint64_t token) {
    std::unique_lock lock(mutex_);
    rung_.push_back(token);
    const bool first = rung_.size() == 1;
    lock.unlock();
    if (first) eventfd_write(fd_, 1);
  }

  std::vector<uint64_t> Take() {
    eventfd_t count = 0;
    eventfd_read(fd_, &count);
    const std::scoped_lock lock(mutex_);
    return std::exchange(rung_, {});
  }

 private:
  const int fd_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  std::mutex mutex_;
  std::vector<uint64_t> rung_;  // guarded by mutex_
};

struct BellHandle {
  std::shared_ptr<Bell> bell = std::make_shared<Bell>();
};

using Job = absl::AnyInvocable<void()>;

Job JobOf(Task& task, Work work) {
  std::stop_source stop;
  task.cancel = task.interrupt = [stop] { stop.request_stop(); };
  return [sender = task.sender(), token = stop.get_token(), work = std::move(work)]() mutable {
    try {
      std::exchange(work, nullptr)(sender, token);
    } catch (...) {
      sender.End(
          [error = std::current_exception()]() -> nb::object { std::rethrow_exception(error); });
    }
  };
}

// Runs jobs in order, on a limited number of threads.
class Turns {
 public:
  void Add(Job job) {
    const std::scoped_lock lock(mutex_);
    if (threads_ < kMaxThreads) {
      std::thread([this] { Run(); }).detach();
      ++threads_;
    }
    waiting_.push_back(std::move(job));
  }

 private:
  static constexpr int kMaxThreads = 64;

  void Run() {
    std::unique_lock lock(mutex_);
    while (!waiting_.empty()) {
      Job job = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
    }
    --threads_;
  }

  std::mutex mutex_;  // guards the rest
  std::deque<Job> waiting_;
  int threads_ = 0;
};

}  // namespace

class Channel {
 public:
  void Send(Kind kind, Conversion conversion) {
    std::unique_lock lock(mutex_);
    if (kind == kProgress && !events_.empty() && events_.back().kind == kProgress) {
      events_.pop_back();
    }
    events_.push_back({kind, std::move(conversion)});
    const std::shared_ptr<Bell> bell = std::exchange(bell_, nullptr);
    const uint64_t token = token_;
    lock.unlock();
    if (bell) bell->Ring(token);
  }

  void Report(std::optional<std::string_view> label, double done, double total) {
    const auto now = std::chrono::steady_clock::now();
    if (!label && now - reported_ < kProgressInterval) return;
    reported_ = now;
    if (label) label_ = *label;
    Send(kProgress, [label = label_, done, total]() -> nb::object {
      return nb::make_tuple(Text(label), done, total);
    });
  }

  // The next event as (kind, value). If there is none yet, the bell will ring with the token.
  nb::object Poll(const BellHandle& waiter, uint64_t token) {
    std::unique_lock lock(mutex_);
    if (events_.empty()) {
      bell_ = waiter.bell;
      token_ = token;
      return nb::none();
    }
    Event event = std::move(events_.front());
    events_.pop_front();
    lock.unlock();
    return nb::make_tuple(static_cast<int>(event.kind), std::move(event.conversion)());
  }

 private:
  struct Event {
    Kind kind;
    Conversion conversion;
  };

  std::string label_;  // of the one thread that reports
  std::chrono::steady_clock::time_point reported_ = std::chrono::steady_clock::now();
  std::mutex mutex_;  // guards the rest
  std::deque<Event> events_;
  std::shared_ptr<Bell> bell_;
  uint64_t token_ = 0;
};

void Sender::Step(std::string_view label) const { channel_->Report(label, 0, 0); }
void Sender::Progress(double done, double total) const { channel_->Report({}, done, total); }
void Sender::Item(Conversion item) const { channel_->Send(kItem, std::move(item)); }
void Sender::End(Conversion result) const { channel_->Send(kResult, std::move(result)); }

DownloadObserver Sender::Observer(std::stop_token stop) const {
  return {.on_step = [this](std::string_view step) { Step(step); },
          .on_bytes = [this](uint64_t done, uint64_t total) { Progress(done, total); },
          .stop = std::move(stop)};
}

Task::Task() {
  EnterLibrary();
  channel = Own(std::make_unique<Channel>());
}

Task OnThread(Work work) {
  Task task;
  std::thread(JobOf(task, std::move(work))).detach();
  return task;
}

Task InTurn(Work work) {
  static auto* const turns = new Turns;
  Task task;
  turns->Add(JobOf(task, std::move(work)));
  return task;
}

void BindTasks(nb::module_& module) {
  nb::class_<BellHandle>(module, "Bell")
      .def(nb::init<>())
      .def("fileno", [](const BellHandle& self) { return self.bell->fd(); })
      .def("take", [](const BellHandle& self) { return self.bell->Take(); });
  const auto run = [](const std::function<void()>& action) {
    if (action && !IsForkedChild()) action();
  };
  nb::class_<Task>(module, "Task")
      .def("poll",
           [](const Task& self, const BellHandle& bell, uint64_t token) {
             EnterLibrary();
             return self.channel->Poll(bell, token);
           })
      .def("cancel", [run](const Task& self) { run(self.cancel); })
      .def("interrupt", [run](const Task& self) { run(self.interrupt); });
}

}  // namespace parley::python
