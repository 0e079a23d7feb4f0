#include "speech/whisper/alignment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

namespace parley::speech::whisper {
namespace {

constexpr int kMedianOf = 7;
// Loops over this many ticks have a fixed length, so the compiler makes vector code of them.
constexpr int kBlock = 16;

// Makes each row sum to one, and then each tick's weights have mean 0 and variance 1.
void Standardize(std::span<float> head, int stride, int ticks) {
  const size_t rows = head.size() / stride;
  std::vector<float> means(ticks);
  std::vector<float> scales(ticks);
  for (size_t start = 0; start < head.size(); start += stride) {
    const std::span<float> row = head.subspan(start, ticks);
    const float factor = 1 / (std::reduce(row.begin(), row.end()) + 1e-20F);
    for (int t = 0; t < ticks; ++t) {
      row[t] = std::max(row[t] * factor, 1e-15F);  // whose square is no denormal
      means[t] += row[t];
      scales[t] += row[t] * row[t];
    }
  }
  for (int t = 0; t < ticks; ++t) {
    means[t] /= rows;
    scales[t] = 1 / std::sqrt(std::max(scales[t] / rows - means[t] * means[t], 1e-20F));
  }
  for (size_t start = 0; start < head.size(); start += stride) {
    for (int t = 0; t < ticks; ++t) head[start + t] = (head[start + t] - means[t]) * scales[t];
  }
}

// `sums` has whole blocks. The row is mirrored at its ends.
void AddMedians(std::span<const float> row, std::span<float> sums) {
  constexpr int kReach = kMedianOf / 2;
  // The comparisons of a sorting network that decide the middle value.
  static constexpr std::array<std::array<int, 2>, 13> kPairs = {{{0, 5},
                                                                 {0, 3},
                                                                 {1, 6},
                                                                 {2, 4},
                                                                 {0, 1},
                                                                 {3, 5},
                                                                 {2, 6},
                                                                 {2, 3},
                                                                 {3, 6},
                                                                 {4, 5},
                                                                 {1, 4},
                                                                 {1, 3},
                                                                 {3, 4}}};
  const int last = std::ssize(row) - 1;
  std::vector<float> padded(sums.size() + kMedianOf);
  std::ranges::copy(row, padded.begin() + kReach);
  for (int i = 1; i <= kReach; ++i) {
    padded[kReach - i] = row[std::min(i, last)];
    padded[kReach + last + i] = row[std::max(last - i, 0)];
  }
  for (size_t first = 0; first < sums.size(); first += kBlock) {
    std::array<std::array<float, kBlock>, kMedianOf> near;  // NOLINT(*-member-init)
    for (int i = 0; i < kMedianOf; ++i) std::copy_n(&padded[first + i], kBlock, near[i].begin());
#pragma GCC unroll 13
    for (const auto& [a, b] : kPairs) {
      for (int t = 0; t < kBlock; ++t) {
        const float x = near[a][t];
        const float y = near[b][t];
        near[a][t] = std::min(x, y);
        near[b][t] = std::max(x, y);
      }
    }
    for (int t = 0; t < kBlock; ++t) sums[first + t] += near[kReach][t];
  }
}

// Dynamic time warping: the path from the first cell to the last with the greatest sum.
std::vector<int> BestPath(std::span<const float> scores, int stride, int ticks) {
  enum Step : uint8_t { kBoth, kNextRow, kNextTick };
  const int rows = std::ssize(scores) / stride;
  std::vector<Step> steps(size_t{1} * rows * ticks);
  constexpr float kNone = -std::numeric_limits<float>::infinity();
  std::vector<float> above(ticks + 1, kNone);
  std::vector<float> totals = above;
  above[0] = 0;
  for (int row = 0; row < rows; ++row) {
    totals[0] = kNone;
    for (int t = 0; t < ticks; ++t) {
      const float entering = std::max(above[t], above[t + 1]);
      steps[row * ticks + t] = totals[t] >= entering     ? kNextTick
                               : above[t] > above[t + 1] ? kBoth
                                                         : kNextRow;
      totals[t + 1] = std::max(totals[t], entering) + scores[row * stride + t];
    }
    std::swap(above, totals);
  }
  std::vector<int> starts(rows);
  for (int row = rows - 1, t = ticks - 1; row > 0 && t > 0;) {
    const Step step = steps[row * ticks + t];
    if (step != kNextTick) starts[row--] = t;
    if (step != kNextRow) --t;
  }
  return starts;
}

}  // namespace

std::vector<int> Align(const AttentionMap& map, int first_row, int audio_ticks) {
  const int stride = (audio_ticks + kBlock - 1) / kBlock * kBlock;
  std::vector<float> scores(size_t{1} * (map.rows - first_row) * stride);
  const size_t head_size = size_t{1} * map.rows * map.ticks;
  for (int i = 0; i < map.heads; ++i) {
    const std::span<float> head = map.weights.subspan(i * head_size, head_size);
    Standardize(head, map.ticks, audio_ticks);
    for (int row = first_row; row < map.rows; ++row) {
      AddMedians(head.subspan(row * map.ticks, audio_ticks),
                 std::span(scores).subspan((row - first_row) * stride, stride));
    }
  }
  return BestPath(scores, stride, audio_ticks);
}

}  // namespace parley::speech::whisper
