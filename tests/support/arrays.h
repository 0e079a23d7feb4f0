#pragma once

#include <cmath>
#include <cstring>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "support/status.h"

namespace parley::test {

// A file of bare values.
template <typename T>
std::vector<T> ReadArray(const std::filesystem::path& path) {
  const std::string bytes = Must(ReadFile(path, 1 << 20));
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return values;
}

// The length of the difference, over that of `expected`.
inline double RelativeError(std::span<const float> got, std::span<const float> expected) {
  if (got.size() != expected.size()) return std::numeric_limits<double>::infinity();
  double error = 0;
  double signal = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(got[i] - expected[i], 2);
    signal += std::pow(expected[i], 2);
  }
  return std::sqrt(error / signal);
}

}  // namespace parley::test
