#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "serving/batching/dynamic_batcher.h"
#include "serving/model.h"

namespace parley::serving {

// A back end's computation. It gives the named outputs in that order. Thread-safe.
using Compute = std::function<absl::StatusOr<std::vector<Tensor>>(
    std::span<const Tensor> inputs, std::span<const std::string> outputs)>;

// Joins the tensors of some entries, computes once, and hands each entry its rows. If that fails,
// each entry runs again by itself, so that one request's bad values cannot fail another.
struct BatchRunner {
  void operator()(std::span<BatchEntry> entries) const;

  ModelSpec spec;
  Compute compute;
  std::shared_ptr<Statistics> statistics;
  const Clock* clock = nullptr;
};

}  // namespace parley::serving
