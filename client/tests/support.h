// What all of the client's tests use.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "parley/client/client.h"

namespace parley::client::test {

// Only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience{60};

inline Status StatusOf(const Status& status) { return status; }
template <typename T>
Status StatusOf(const T& result) {
  return result.status();
}

MATCHER(IsOk, "") {
  *result_listener << "the status is " << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P2(Fails, code, text, "") {
  const Status status = StatusOf(arg);
  *result_listener << "the status is " << status;
  return status.code() == code && status.message().find(text) != std::string::npos;
}

// Hands values from one thread to another.
template <typename T>
class Mailbox {
 public:
  void Put(const T& value) {
    const std::scoped_lock lock(mutex_);
    values_.push_back(value);
    changed_.notify_all();
  }

  T Take() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kPatience, [this] { return !values_.empty(); })) {
      throw std::runtime_error("nothing came");
    }
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  size_t size() {
    const std::scoped_lock lock(mutex_);
    return values_.size();
  }

  auto Callback() {
    return [this](const T& value) { Put(value); };
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<T> values_;
};

template <typename Body>
void OnThreads(int count, const Body& body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
  for (std::thread& thread : threads) thread.join();
}

// The tests' servers answer it with the same number, as the output "X".
inline InferRequest Number(int32_t number, std::string id = "") {
  InferRequest request("echo");
  request.id = std::move(id);
  request.inputs = {Input::Of("X", {1}, std::vector{number})};
  return request;
}

inline int32_t NumberOf(const InferResult& result) {
  return result.Values<int32_t>("X").value()[0];
}

}  // namespace parley::client::test
