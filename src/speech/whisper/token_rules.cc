#include "speech/whisper/token_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "transformer/logit_kernels.h"

namespace parley::speech::whisper {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();
// A token this far below the best has no chance in a beam.
constexpr float kDepth = 12;
// A loop has this many tokens and this many rounds.
constexpr size_t kLoopTokens = 12;
constexpr size_t kLoopRounds = 4;

void Ban(std::span<float> logits) { std::ranges::fill(logits, kNever); }

void BanByOrder(const Tokens& tokens, std::span<const ScoredToken> decoded,
                std::span<float> logits) {
  const std::span<float> times = logits.subspan(tokens.first_time);
  const auto times_before = [&](size_t tick) { return times.first(std::min(tick, times.size())); };
  if (decoded.empty()) {
    Ban(logits.first(tokens.first_time));
    Ban(times.subspan(times_before(tokens.latest_first_tick + 1).size()));
    return;
  }
  const auto last_time =
      std::find_if(decoded.rbegin(), decoded.rend(),
                   [&](const ScoredToken& choice) { return tokens.IsTime(choice.token); });
  const size_t tick = last_time == decoded.rend() ? 0 : last_time->token - tokens.first_time;
  if (last_time != decoded.rbegin()) {  // within a segment, which takes some time
    Ban(times_before(tick + 1));
  } else if (decoded.size() > 1 && tokens.IsText(decoded.end()[-2].token)) {  // after one
    Ban(logits.first(tokens.end));
    Ban(times_before(tick));
  } else {
    Ban(times);
  }
}

}  // namespace

std::vector<ScoredToken> TopTokens(const Tokens& tokens, std::span<const ScoredToken> decoded,
                                   std::span<float> logits, size_t count) {
  for (const TokenId token : tokens.suppressed) logits[token] = kNever;
  Ban(logits.first(tokens.first_time).subspan(tokens.end + 1));
  BanByOrder(tokens, decoded, logits);
  // A segment's end is spread over many timestamps, so they compete with the text as one.
  const std::span<float> text = logits.first(tokens.first_time);
  if (transformer::LogSum(logits.subspan(tokens.first_time)) > transformer::CleanAndMax(text))
    Ban(text);

  const float total = transformer::LogSum(logits);
  if (total == kNever) return {{tokens.end, 0}};
  std::vector<transformer::TokenValue> likely;
  const float max = transformer::CleanAndMax(logits);
  transformer::CollectFrom(logits, count == 1 ? max : max - kDepth, likely);
  count = std::min(count, likely.size());
  std::ranges::partial_sort(likely, likely.begin() + count, {},
                            [](const auto& token) { return std::pair(-token.value, token.id); });
  std::vector<ScoredToken> choices;
  for (const auto& [logit, token] : std::span(likely).first(count)) {
    choices.push_back({token, logit - total});
  }
  return choices;
}

size_t FindLoop(const Tokens& tokens, std::span<const ScoredToken> decoded) {
  std::vector<size_t> text;  // indices
  for (size_t i = 0; i < decoded.size(); ++i) {
    if (tokens.IsText(decoded[i].token)) text.push_back(i);
  }
  for (size_t period = 1; period * kLoopRounds <= text.size(); ++period) {
    size_t first_end = text.size();
    while (first_end > period &&
           decoded[text[first_end - 1]].token == decoded[text[first_end - 1 - period]].token) {
      --first_end;
    }
    if (text.size() - first_end + period >= std::max(kLoopTokens, period * kLoopRounds)) {
      return text[first_end - 1] + 1;
    }
  }
  return 0;
}

}  // namespace parley::speech::whisper
