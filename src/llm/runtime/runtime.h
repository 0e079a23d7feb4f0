// A language model as a function from tokens to logits, shared by any number of sessions.
//
// A job names its whole sequence, and the runtime computes only the part that its cache lacks. So
// a session holds nothing but tokens: to rewind, clone or branch is to send other tokens, an idle
// session costs nothing, and one whose pages were evicted is simply recomputed.
//
// On the CPU, logits depend on the sequence alone, bit for bit: not on the batch, the slices or the
// cache.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/executor.h"
#include "parley/device.h"
#include "parley/precision.h"

namespace parley::nn::gpu {
struct SamplingParams;
}

namespace parley::llm {

using TokenId = int32_t;

// Rows as wide as RuntimeInfo::embedding_size.
struct Embeddings {
  int rows = 0;
  std::vector<float> values;
};

// Embeddings that take the place of some tokens' own.
struct Insert {
  int position = 0;
  // A hash of what they were made from, by which the cache knows them.
  uint64_t identity = 0;
  std::shared_ptr<const Embeddings> embeddings;
};

struct JobReport {
  int computed_tokens = 0;  // the rest came from the cache
  bool crowded = false;     // other jobs had to wait for room in the cache
};

// One row of logits that is still on a GPU.
class DeviceLogits {
 public:
  virtual ~DeviceLogits() = default;
  // A copy on the host.
  virtual std::span<float> Read() = 0;
  // Among the first `count` tokens. Gives nothing if none is possible.
  virtual std::optional<TokenId> Sample(int count, const nn::gpu::SamplingParams& draw) = 0;
};

struct Job {
  // Only jobs of one owner share cached pages.
  std::string owner;
  // At least one and at most context_length, each below vocabulary_size; or INVALID_ARGUMENT.
  std::vector<TokenId> tokens;
  // May be null. They lie within the tokens, and do not overlap.
  std::shared_ptr<const std::vector<Insert>> inserts;
  // How many of the last tokens need the logits of the token that follows them. 0 only prefills.
  int outputs = 0;
  // How many of the last tokens are guesses, whose pages are reused if the next job differs there.
  int tentative = 0;
  // From NewTicket, and the same for all jobs of one call. When the cache cannot hold all waiting
  // jobs, the lowest tickets run and the others wait.
  uint64_t ticket = 0;
  int rank = 0;  // orders the jobs of one ticket in the same way
  // May be null. Once it is true, the job ends with CANCELLED after the slice that is running.
  std::shared_ptr<const std::atomic<bool>> cancelled;

  // Both are called on a worker and never from Submit, one at a time over all jobs. They hold up
  // the next batch, and must neither block nor throw. A job that `done` submits joins that batch.
  //
  // For index 0 to outputs - 1 in order. The logits may be changed, and die on return.
  absl::AnyInvocable<void(int index, std::span<float> logits)> on_logits;
  absl::AnyInvocable<void(absl::StatusOr<JobReport>) &&> done;
  // If set, it is called in the place of on_logits. Only on a GPU. It lets the device's faults
  // pass.
  absl::AnyInvocable<void(int index, DeviceLogits& logits)> on_device_logits;
};

struct RuntimeInfo {
  std::string architecture;
  Precision precision = Precision::kAuto;  // the one in use
  int vocabulary_size = 0;                 // may exceed the tokenizer's
  int embedding_size = 0;
  // The model's own, or less if the options or the cache's size say so.
  int context_length = 0;
  int64_t parameters = 0;
  size_t weight_bytes = 0;  // that a step reads
  size_t cache_bytes_per_token = 0;
  int cache_tokens = 0;
  std::vector<std::string> notes;  // for the log
  bool on_gpu = false;
};

struct SliceReport {
  int jobs = 0;
  int rows = 0;
  int cached_tokens = 0;  // in all pages in use
  std::chrono::nanoseconds time{0};
};

struct RuntimeOptions {
  Precision precision = Precision::kAuto;  // which is int8
  // Where the quantized weights are kept. Empty means the user's cache folder.
  std::filesystem::path cache_dir;
  // The most memory for keys and values; it is taken as it is needed.
  size_t cache_bytes = size_t{1} << 30;
  int max_context = 0;  // 0 is the model's
  std::function<void(const SliceReport&)> on_slice;
  DeviceId device;
};

// Thread-safe. Waiting jobs keep it alive, so it may be released at any time, also by a callback.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual const RuntimeInfo& info() const = 0;
  // Each caller bounds its own jobs.
  virtual void Submit(Job job) = 0;

  uint64_t NewTicket() { return ++tickets_; }

 private:
  std::atomic<uint64_t> tickets_ = 0;
};

// `folder` has config.json and safetensors files. The executor must outlive the runtime.
absl::StatusOr<std::shared_ptr<Runtime>> LoadRuntime(const std::filesystem::path& folder,
                                                     const RuntimeOptions& options,
                                                     Executor& executor);

}  // namespace parley::llm
