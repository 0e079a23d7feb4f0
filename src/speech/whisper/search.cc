#include "speech/whisper/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "speech/whisper/alignment.h"

namespace parley::speech::whisper {
namespace {

// No one speaks faster, even in a script that takes several tokens for each letter.
constexpr double kMaxTokensInTick = 40 * kTickSeconds;
constexpr int kSpareTokens = 16;
// A segment that ends this near the end of the audio is the last.
constexpr int kEndTicks = 5;

std::vector<HeardSegment> Segments(const Tokens& tokens, std::span<const Choice> written) {
  std::vector<HeardSegment> segments(1);
  for (const auto& [token, log_probability] : written) {
    if (tokens.IsText(token)) segments.back().tokens.push_back({token, std::exp(log_probability)});
    if (!tokens.IsTime(token)) continue;
    const double time = (token - tokens.first_time) * kTickSeconds;
    if (!segments.back().tokens.empty()) {
      segments.back().end = time;
      segments.emplace_back();
    }
    segments.back().start = time;
  }
  if (segments.back().tokens.empty()) segments.pop_back();
  return segments;
}

}  // namespace

Search::Search(const Model& model, Instructions instructions, EncodedAudio audio, double seconds)
    : model_(model),
      tokens_(model.tokens),
      instructions_(std::move(instructions)),
      audio_(std::move(audio)),
      ticks_(std::clamp(static_cast<int>(seconds / kTickSeconds), 1, model.window_ticks())),
      beams_{{.sequence = {.tokens = {tokens_.start}}}} {}

void Search::Plan(Decoder& decoder) {
  for (Beam& beam : beams_) {
    if (phase_ == Phase::kAlign) {
      decoder.AddWatched(beam.sequence, audio_, *attention_);
    } else {
      beam.logits = decoder.Add(beam.sequence, audio_);
    }
  }
}

bool Search::Advance(Decoder& decoder, nn::Queue& queue) {
  // Only a lone beam has more than one token to compute.
  if (!beams_[0].sequence.caught_up()) return false;
  if (phase_ == Phase::kListen) {
    Listen(decoder.Logits(queue, beams_[0].logits));
    return false;
  }
  if (phase_ == Phase::kAlign) {
    PlaceTokens(queue);
    return true;
  }
  Extend(decoder, queue);
  if (!beams_.empty() && std::ssize(finished_) < width()) return false;
  const Draft& best = *std::ranges::max_element(finished_, {}, &Draft::mean_score);
  result_.mean_log_probability = static_cast<float>(best.mean_score());
  result_.segments = Segments(tokens_, best.written);
  BeginAlignment();
  return result_.segments.empty();
}

void Search::Listen(std::span<float> logits) {
  result_.no_speech_probability = std::exp(logits[tokens_.no_speech] - LogSum(logits));
  result_.language = instructions_.language.value_or(0);
  if (!instructions_.language) {
    std::vector<float> scores;
    std::vector<int> candidates = instructions_.candidates;
    if (candidates.empty()) {
      candidates.resize(tokens_.languages.size());
      std::iota(candidates.begin(), candidates.end(), 0);
    }
    scores.reserve(candidates.size());
    for (const int index : candidates) scores.push_back(logits[tokens_.languages[index].token]);
    const auto best = std::ranges::max_element(scores);
    result_.language = candidates[best - scores.begin()];
    result_.language_probability = std::exp(*best - LogSum(scores));
  }
  std::vector<TokenId> context = instructions_.prompt;
  if (!context.empty()) context.insert(context.begin(), tokens_.earlier_text);
  for (const TokenId token : tokens_.Opening(result_.language, instructions_.translate)) {
    context.push_back(token);
  }
  beams_ = {{.sequence = {.tokens = std::move(context)}}};
  phase_ = Phase::kWrite;
}

void Search::Extend(Decoder& decoder, nn::Queue& queue) {
  struct Candidate {
    const Beam* parent;
    Choice choice;
    double score;
  };
  std::vector<Candidate> candidates;
  for (const Beam& beam : beams_) {
    // One more than the width, since one may be the end.
    for (const Choice& choice :
         Choose(tokens_, beam.draft.written, decoder.Logits(queue, beam.logits),
                width() == 1 ? 1 : width() + 1)) {
      candidates.push_back({&beam, choice, beam.draft.score + choice.log_probability});
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  std::vector<Beam> next;
  for (const auto& [parent, choice, score] : candidates) {
    if (std::ssize(next) == width() || std::ssize(finished_) == width()) break;
    Beam beam = *parent;
    beam.sequence.tokens.push_back(choice.token);
    beam.draft.written.push_back(choice);
    beam.draft.score = score;
    if (Ends(beam.draft, beam.sequence.tokens.size())) {
      finished_.push_back(std::move(beam.draft));
    } else {
      next.push_back(std::move(beam));
    }
  }
  beams_ = std::move(next);
}

// A draft that loops is cut after the first round.
bool Search::Ends(Draft& draft, size_t length) const {
  std::vector<Choice>& written = draft.written;
  const TokenId last = written.back().token;
  if (last == tokens_.end) return true;
  if (written.size() > 1 && last - tokens_.first_time >= std::max(0, ticks_ - kEndTicks))
    return true;
  if (const size_t kept = FindLoop(tokens_, written); kept > 0) {
    for (; written.size() > kept; written.pop_back()) draft.score -= written.back().log_probability;
    return true;
  }
  return std::cmp_greater_equal(length, model_.shape.positions) ||
         std::ssize(written) >= kSpareTokens + std::lround(kMaxTokensInTick * ticks_);
}

void Search::BeginAlignment() {
  std::vector<TokenId> text = tokens_.Opening(result_.language, instructions_.translate);
  text.push_back(tokens_.no_times);
  for (const HeardSegment& segment : result_.segments) {
    for (const HeardToken& token : segment.tokens) text.push_back(token.id);
  }
  attention_ =
      model_.device.Allocate(model_.alignment_heads.size() * text.size() * model_.window_ticks());
  beams_ = {{.sequence = {.tokens = std::move(text)}}};
  phase_ = Phase::kAlign;
}

// A token is heard by the row before it, which predicts it. The last row hears what follows.
void Search::PlaceTokens(nn::Queue& queue) {
  std::vector<float> weights(attention_->size());
  queue.Download(*attention_, 0, weights);
  const AttentionMap map{weights, static_cast<int>(model_.alignment_heads.size()),
                         beams_[0].sequence.computed, model_.window_ticks()};
  const int first_row = std::ssize(tokens_.Opening(result_.language, instructions_.translate));
  const std::vector<int> starts = Align(map, first_row, ticks_);
  auto start = starts.begin();
  for (HeardSegment& segment : result_.segments) {
    for (HeardToken& token : segment.tokens) {
      token.start = *start * kTickSeconds;
      token.end = *++start * kTickSeconds;
    }
  }
}

}  // namespace parley::speech::whisper
