#include "nn/gpu/emulator_threads.h"

namespace parley::nn::gpu {

EmulatorThreads::EmulatorThreads(int count) {
  for (int i = 1; i < count; ++i) {
    helpers_.emplace_back([this] {
      std::unique_lock lock(mutex_);
      while (!stopping_) {
        posted_.wait(lock, [this] { return stopping_ || unclaimed_ > 0; });
        TakeParts(lock);
      }
    });
  }
}

EmulatorThreads::~EmulatorThreads() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void EmulatorThreads::Run(int count, Part part, const void* body) {
  const std::scoped_lock turn(turn_);
  std::unique_lock lock(mutex_);
  part_ = part;
  body_ = body;
  unclaimed_ = unfinished_ = count;
  if (count > 1) posted_.notify_all();
  TakeParts(lock);
  finished_.wait(lock, [this] { return unfinished_ == 0; });
}

void EmulatorThreads::TakeParts(std::unique_lock<std::mutex>& lock) {
  while (unclaimed_ > 0) {
    const int index = --unclaimed_;
    lock.unlock();
    part_(body_, index);
    lock.lock();
    if (--unfinished_ == 0) finished_.notify_one();
  }
}

}  // namespace parley::nn::gpu
