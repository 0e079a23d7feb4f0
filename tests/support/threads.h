#pragma once

#include <functional>
#include <latch>
#include <thread>
#include <vector>

namespace parley::test {

// Calls `body` with 0 to count - 1, each on a thread of its own and all at once, and waits for
// them.
inline void OnThreads(int count, const std::function<void(int)>& body) {
  std::latch ready(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      ready.arrive_and_wait();
      body(index);
    });
  }
}

}  // namespace parley::test
