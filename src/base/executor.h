#pragma once

#include "absl/functional/any_invocable.h"
#include "parley/workers.h"

namespace parley {

// Runs short tasks: the most urgent class first, and the oldest first within a class. Thread-safe.
// Its queue needs no limit of its own, because each stream or sequence has at most one task in it.
class Executor {
 public:
  using Task = absl::AnyInvocable<void() &&>;

  virtual ~Executor() = default;

  // Never runs the task before returning.
  virtual void Post(WorkClass work_class, Task task) = 0;

  // How many tasks can run at once.
  virtual int concurrency() const = 0;

  // Idle workers less waiting tasks, so negative while tasks wait. Cheap, so that a long task can
  // poll it and yield its worker.
  virtual int spare() const = 0;
};

}  // namespace parley
