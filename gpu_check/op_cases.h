// Seeded uses of each op, which any two devices can be compared on.
#pragma once

#include <span>
#include <vector>

#include "nn/device.h"

namespace parley::check {

class Trial;

struct OpCase {
  // The largest difference between the two, over the seeds from 0. `half` applies to `device`
  // alone. It is infinite if a result is NaN.
  float Difference(const nn::Device& device, bool half, const nn::Device& reference,
                   int seeds) const;

  const char* name;
  std::vector<float> (*run)(Trial&);
};

std::span<const OpCase> OpCases();

// The results are around 1.
constexpr float Tolerance(bool half) { return half ? 2e-2F : 1e-4F; }

}  // namespace parley::check
