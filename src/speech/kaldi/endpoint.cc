#include "speech/kaldi/endpoint.h"

#include <algorithm>

namespace parley::speech {

bool EndpointRules::Fire(double length, double trailing_silence,
                         absl::FunctionRef<float()> relative_cost) const {
  constexpr double kRounding = 1e-4;
  float allowed_cost = -1;
  for (const EndpointRule& rule : rules) {
    if ((length > trailing_silence || !rule.needs_speech) &&
        trailing_silence + kRounding >= rule.min_trailing_silence &&
        length + kRounding >= rule.min_utterance_length) {
      allowed_cost = std::max(allowed_cost, rule.max_relative_cost);
    }
  }
  return allowed_cost == kInfiniteCost || (allowed_cost >= 0 && relative_cost() <= allowed_cost);
}

EndpointRules EndpointRules::WithSilence(float seconds) const {
  EndpointRules changed = *this;
  changed.rules[0].min_trailing_silence = std::max(rules[0].min_trailing_silence, seconds);
  changed.rules[1] = changed.rules[2] = changed.rules[3] = {true, seconds};
  return changed;
}

}  // namespace parley::speech
