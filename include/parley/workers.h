// One pool of worker threads does the computing of every engine in the process.
#pragma once

#include "absl/status/status.h"

namespace parley {

// Workers take the most urgent class that has work, but files get a tenth of generation's time.
enum class WorkClass { kLiveAudio, kInteractive, kFiles };

inline constexpr int kMaxWorkerThreads = 1024;

// Sets the size of the pool; by default it has a thread for each CPU that the process may use.
// Call it before loading a model: once the pool runs, any other size is refused. Thread-safe.
absl::Status SetWorkerThreads(int count);

}  // namespace parley
