#include "llm/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/random.h"

namespace parley::llm {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The textbook way, with a full sort.
std::vector<double> Distribution(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return logits[a] > logits[b]; });
  if (sampling.top_k > 0) order.resize(std::min<size_t>(sampling.top_k, order.size()));
  const auto weight = [&](int id) {
    return std::exp((double{logits[id]} - logits[order[0]]) / sampling.temperature);
  };
  double total = 0;
  for (const int id : order) total += weight(id);
  std::vector<double> odds(logits.size());
  double kept = 0;
  for (const int id : order) {
    if (kept > 0 && (kept >= sampling.top_p * total || weight(id) < sampling.min_p)) break;
    kept += odds[id] = weight(id);
  }
  for (double& p : odds) p /= kept;
  return odds;
}

TEST(Sampler, DrawsFromTheStatedDistribution) {
  constexpr int kDraws = 10000;
  test::Random random(3);
  std::vector<float> logits = random.Reals(2501, -14, -6);
  for (int i = 0; i < 12; ++i) logits[2500 - i * 227] = random.Real(-3, 1);
  for (const Sampling& sampling : std::vector<Sampling>{
           {},
           {.temperature = 0.5F},
           {.temperature = 2, .top_k = 30},
           {.top_k = 9999},
           {.top_p = 0.7F},
           {.top_p = 0},
           {.temperature = 3, .top_p = 0.5F},
           {.min_p = 0.1F},
           {.temperature = 1.5F, .top_k = 40, .top_p = 0.9F, .min_p = 0.1F},
       }) {
    const std::vector<double> odds = Distribution(logits, sampling);
    std::vector<int> counts(logits.size());
    Sampler sampler(sampling, 11, 0, {});
    for (int i = 0; i < kDraws; ++i) {
      std::vector<float> row = logits;
      const TokenId token = sampler.Sample(row, {}).value();
      ASSERT_GT(odds.at(token), 0);
      ++counts[token];
      sampler.Accept(token);
    }
    // Pearson's test, with neighbouring rare tokens in one bin.
    double chi_square = 0;
    int bins = 0;
    double expected = 0;
    double seen = 0;
    for (size_t id = 0; id < odds.size(); ++id) {
      expected += odds[id] * kDraws;
      seen += counts[id];
      if (expected < 20) continue;
      chi_square += (seen - expected) * (seen - expected) / expected;
      ++bins;
      expected = seen = 0;
    }
    EXPECT_LT(chi_square, bins + 4 * std::sqrt(2.0 * bins)) << "top_p " << sampling.top_p;
  }
}

TEST(Sampler, PenaltiesFollowTheirDefinitions) {
  const auto after = [](Sampling sampling) {
    sampling.temperature = 0;
    Sampler sampler(sampling, 0, 0, std::vector<TokenId>{0, 1});
    for (const TokenId token : {2, 2, 3}) sampler.Accept(token);
    std::vector<float> logits = {4, -4, 4, 4, 4};
    sampler.Sample(logits, {});
    return logits;
  };
  EXPECT_EQ(after({.repetition_penalty = 2}), (std::vector<float>{2, -8, 2, 2, 4}));
  EXPECT_EQ(after({.presence_penalty = 1}), (std::vector<float>{4, -4, 3, 3, 4}));
  EXPECT_EQ(after({.frequency_penalty = 1}), (std::vector<float>{4, -4, 2, 3, 4}));
  EXPECT_EQ(after({.bias = {{1, 1}, {4, -kInfinity}}}),
            (std::vector<float>{4, -3, 4, 4, -kInfinity}));
}

TEST(Sampler, GreedyTakesTheBestAllowedTokenOfAnySize) {
  test::Random random(5);
  const Sampling greedy{.temperature = 0};
  for (int size = 1; size < 150; ++size) {
    std::vector<float> logits = random.Reals(size, -9, 9);
    std::vector<uint32_t> mask((size + 31) / 32);
    std::optional<TokenId> best;
    for (TokenId id = 0; id < size; ++id) {
      if (random.Int(0, 9) == 0) logits[id] = std::nanf("");
      if (random.Flip()) continue;
      mask[id / 32] |= 1U << id % 32;
      if (!std::isnan(logits[id]) && (!best || logits[id] > logits[*best])) best = id;
    }
    EXPECT_EQ(Sampler(greedy, 0, 0, {}).Sample(logits, mask), best);
  }
}

TEST(Sampler, AnInfiniteLogitWins) {
  for (const Sampling& sampling :
       std::vector<Sampling>{{}, {.temperature = 1e-4F, .top_p = 0.9F}}) {
    std::vector<float> logits = {std::nanf(""), -kInfinity, 3, kInfinity, 1};
    EXPECT_EQ(LogProbabilities(logits).Of(3).log_probability, 0);
    EXPECT_TRUE(std::isfinite(LogProbabilities(logits).Of(0).log_probability));
    EXPECT_EQ(Sampler(sampling, 0, 0, {}).Sample(logits, {}), 3);
  }
}

}  // namespace
}  // namespace parley::llm
