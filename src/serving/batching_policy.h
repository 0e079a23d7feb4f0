// How a tensor model's requests are queued and batched, as its config.pbtxt says.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/clock.h"
#include "serving/tensor.h"

namespace parley::serving {

struct QueuePolicy {
  Clock::Duration timeout{0};  // 0 means no timeout
  bool allow_timeout_override = false;
  // A request that times out goes behind the others of its level, instead of being refused.
  bool delay = false;
  size_t max_size = 0;  // 0 leaves only the server's limit
};

struct BatchingPolicy {
  std::vector<int> preferred_sizes;
  Clock::Duration max_delay{0};
  bool preserve_ordering = false;

  // Levels count from 1, the most urgent. 0 means that priorities are ignored.
  uint64_t priority_levels = 0;
  uint64_t default_priority = 0;
  QueuePolicy default_queue;
  std::map<uint64_t, QueuePolicy> queues;  // by level
};

// An input by which the server tells a model where in its sequence a request stands.
struct ControlInput {
  enum class Kind { kStart, kReady, kEnd, kSequenceId };  // numbered as in model_config.proto

  std::string name;
  Kind kind = Kind::kStart;
  DataType type = DataType::kInvalid;
  std::string if_false;  // one element each
  std::string if_true;
};

// An output that the server keeps, and feeds to the model with the sequence's next request.
struct StateTensor {
  std::string input;
  std::string output;
  DataType type = DataType::kInvalid;
  Shape dims;
  Shape initial_dims;
  std::string initial_file;  // empty for zeros
};

}  // namespace parley::serving
