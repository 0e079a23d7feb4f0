// protocol_load ADDRESS FLOATS IN_FLIGHT SECONDS unary|stream
//
// Keeps requests to the model "identity" in flight, and prints their rate and latency as JSON.
// perf_analyzer cannot do this for large tensors: it keeps a copy of each, and is then the limit.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <latch>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "parley/client/client.h"

namespace parley::client {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Counts the answers that come after a warm-up of a fifth of the time. Thread-safe.
class Tally {
 public:
  Tally(Seconds length, size_t floats) : length_(length), floats_(floats) {}

  // Returns whether to send another request.
  bool Add(Clock::time_point sent, const InferResult& result) {
    const auto now = Clock::now();
    const auto values = result.Values<float>("OUTPUT0");
    const std::lock_guard lock(mutex_);
    if (!values.ok()) {
      error_ = values.status().message();
    } else if (values->size() != floats_) {
      error_ = "an answer has the wrong size";
    }
    const Seconds elapsed = now - began_;
    if (!error_.empty() || elapsed >= 1.2 * length_) return false;
    if (elapsed >= 0.2 * length_) latencies_.push_back(1e6 * Seconds(now - sent).count());
    return true;
  }

  void Print() {
    const std::lock_guard lock(mutex_);
    if (!error_.empty()) throw std::runtime_error(error_);
    if (latencies_.empty()) throw std::runtime_error("no request ended in time; run for longer");
    std::ranges::sort(latencies_);
    const size_t count = latencies_.size();
    std::printf("{\"requests_per_second\": %f, \"p50_us\": %f, \"p99_us\": %f}\n",
                count / length_.count(), latencies_[count / 2], latencies_[count * 99 / 100]);
  }

 private:
  const Seconds length_;
  const size_t floats_;
  const Clock::time_point began_ = Clock::now();

  std::mutex mutex_;  // guards what follows
  std::vector<double> latencies_;
  std::string error_;
};

void Chain(const Client& client, const InferRequest& request, Tally& tally, std::latch& ended) {
  client.AsyncInfer(request, [&, sent = Clock::now()](const InferResult& result) {
    if (tally.Add(sent, result)) {
      Chain(client, request, tally, ended);
    } else {
      ended.count_down();
    }
  });
}

void RunUnary(const Client& client, const InferRequest& request, int in_flight, Tally& tally) {
  std::latch ended(in_flight);
  for (int i = 0; i < in_flight; ++i) Chain(client, request, tally, ended);
  ended.wait();
}

// The responses of a model that is not decoupled keep the order of the requests.
void RunStream(const Client& client, const InferRequest& request, int in_flight, Tally& tally) {
  Stream stream = client.StartStream().value();
  std::deque<Clock::time_point> sent;
  const auto send = [&] {
    sent.push_back(Clock::now());
    const Status status = stream.Send(request);
    if (!status.ok()) throw std::runtime_error(std::string(status.message()));
  };
  for (int i = 0; i < in_flight; ++i) send();
  for (; !sent.empty(); sent.pop_front()) {
    const auto result = stream.Read(std::chrono::minutes(1));
    if (!result) throw std::runtime_error("the stream ended early");
    if (tally.Add(sent.front(), *result)) send();
  }
  stream.Finish();
}

void Run(const std::vector<std::string>& arguments) {
  if (arguments.size() != 5) {
    throw std::runtime_error("the arguments are ADDRESS FLOATS IN_FLIGHT SECONDS unary|stream");
  }
  ClientOptions options;
  options.defaults.timeout = std::chrono::minutes(1);
  const Client client = Client::Create(arguments[0], options).value();
  const std::vector<float> values(std::stoul(arguments[1]), 0.5F);
  InferRequest request("identity");
  request.inputs = {Input::Of("INPUT0", {std::ssize(values)}, values)};
  Tally tally(Seconds(std::stod(arguments[3])), values.size());
  const auto run = arguments[4] == "stream" ? RunStream : RunUnary;
  run(client, request, std::stoi(arguments[2]), tally);
  tally.Print();
}

}  // namespace
}  // namespace parley::client

int main(int argc, char** argv) {
  try {
    parley::client::Run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "protocol_load: %s\n", error.what());
    return 1;
  }
}
