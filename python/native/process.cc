#include "process.h"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <stdexcept>

namespace parley::python {
namespace {

std::atomic<bool> forked = false;
std::atomic<int> busy = 0;

void ExitAtOnceIfBusy(int status, void* /*unused*/) {
  if (busy == 0 && !forked) return;
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

void EnterLibrary() {
  if (forked) {
    throw std::runtime_error(
        "this process was forked after its parent had used Parley, whose threads it lacks; use "
        "threads, or multiprocessing's start method 'spawn', or load models only after the fork");
  }
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    // Registered once Python has ended, so that it runs before every destructor.
    Py_AtExit([] { on_exit(ExitAtOnceIfBusy, nullptr); });
  });
}

bool IsForkedChild() { return forked; }

Busy::Busy() { ++busy; }
Busy::~Busy() { --busy; }

}  // namespace parley::python
