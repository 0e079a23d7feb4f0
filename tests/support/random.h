#pragma once

#include <algorithm>
#include <cstddef>
#include <random>
#include <vector>

namespace parley::test {

// Numbers that are the same with every standard library.
class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  // Both ends are included.
  int Int(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool Flip() { return Int(0, 1) == 1; }
  float Real(float low, float high) {
    return low + (high - low) * static_cast<float>(engine_() >> 8) / (1 << 24);
  }
  std::vector<float> Reals(size_t count, float low, float high) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return Real(low, high); });
    return values;
  }

 private:
  std::mt19937 engine_;
};

}  // namespace parley::test
