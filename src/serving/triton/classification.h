#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "serving/tensor.h"

namespace parley::serving {

inline constexpr int64_t kMaxClassifiedElements = 1'000'000;  // in one batch item

bool CanClassify(DataType type);

// The `count` largest values of each item, as BYTES elements "value:index" or "value:index:label".
// Equal values keep their order, and NaN comes last.
absl::StatusOr<Tensor> Classify(const Tensor& scores, bool batched, int64_t count,
                                std::span<const std::string> labels);

}  // namespace parley::serving
