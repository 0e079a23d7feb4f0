#include "transformer/steps.h"

#include <optional>

#include "devices/devices.h"
#include "transformer/team.h"

namespace parley::transformer {
namespace {

class Run {
 public:
  Run(Executor& executor, const nn::Device& device, StepsTask task)
      : executor_(executor),
        device_(device),
        task_(std::move(task)),
        team_(executor, task_.work_class) {}

  static void Post(std::unique_ptr<Run> run) {
    const Run& self = *run;
    self.executor_.Post(self.task_.work_class, [run = std::move(run)]() mutable {
      const std::optional<absl::Status> end = run->Work();
      run->team_.Dismiss();
      if (!end) {
        Post(std::move(run));
        return;
      }
      run->steps_.reset();
      std::move(run->task_.done)(*end);
    });
  }

 private:
  // The task's final status, or nullopt if it has more to do.
  std::optional<absl::Status> Work() try {
    do {
      if (task_.cancelled && *task_.cancelled)
        return absl::CancelledError("the work was cancelled");
      if (device_.gpu() == nullptr) team_.Recruit();
      if (queue_ == nullptr) queue_ = device_.NewSharedQueue(&team_);
      if (!steps_) steps_.emplace(task_.start(*queue_));
      if (!steps_->Advance()) {
        queue_->Wait();
        return absl::OkStatus();
      }
    } while (executor_.spare() >= 0);
    return std::nullopt;
  } catch (const std::exception& error) {
    return StatusFromException(error, "out of memory; try again later, or use a smaller model");
  }

  Executor& executor_;
  const nn::Device& device_;
  StepsTask task_;
  Team team_;
  std::unique_ptr<nn::Queue> queue_;
  std::optional<Steps> steps_;
};

}  // namespace

Steps Timed(Steps steps, std::chrono::nanoseconds& total) {
  while (true) {
    const auto start = std::chrono::steady_clock::now();
    const bool more = steps.Advance();
    total += std::chrono::steady_clock::now() - start;
    if (!more) co_return;
    co_yield kPause;
  }
}

void RunSteps(Executor& executor, const nn::Device& device, StepsTask task) {
  Run::Post(std::make_unique<Run>(executor, device, std::move(task)));
}

}  // namespace parley::transformer
