// Seeded comparisons of the search and the sampler with plain code. Each returns what was wrong, or
// nothing.
#pragma once

#include <span>
#include <string>

#include "nn/gpu/gpu_device.h"

namespace parley::check {

struct SearchCase {
  const char* name;
  std::string (*run)(const nn::gpu::GpuDevice& device, unsigned seed);
};

std::span<const SearchCase> SearchCases();

std::string CheckSampler(const nn::gpu::GpuDevice& device, unsigned seed);

}  // namespace parley::check
