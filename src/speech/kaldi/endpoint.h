// Kaldi's rules for where an utterance ends.
#pragma once

#include <array>

#include "absl/functional/function_ref.h"
#include "speech/kaldi/search/graph.h"

namespace parley::speech {

// Fires when all its conditions hold. Times are in seconds.
struct EndpointRule {
  bool needs_speech = true;
  float min_trailing_silence = 0;
  float max_relative_cost = kInfiniteCost;
  float min_utterance_length = 0;
};

struct EndpointRules {
  std::array<EndpointRule, 5> rules = {
      {{false, 5}, {true, 0.5, 2}, {true, 1, 8}, {true, 2}, {false, 0, kInfiniteCost, 20}}};

  // `relative_cost` is asked only if it decides.
  bool Fire(double length, double trailing_silence, absl::FunctionRef<float()> relative_cost) const;

  // The same rules, but speech ends after this much silence whatever the cost.
  EndpointRules WithSilence(float seconds) const;
};

}  // namespace parley::speech
