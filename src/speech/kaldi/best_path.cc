#include "speech/kaldi/best_path.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace parley::speech {
namespace {

// The frames of each run of phones that forms a word; the last may be unfinished.
std::vector<std::pair<float, float>> WordSpans(std::span<const Link> path,
                                               const Transitions& transitions) {
  std::vector<std::pair<float, float>> spans;
  float frame = 0;
  bool phone_over = true;
  for (const Link& link : path) {
    if (link.labels.transition == 0) continue;
    const Transition& transition = transitions[link.labels.transition];
    // Kaldi's graphs put a state's self-loops after the transition that leaves it.
    const bool starts_phone = phone_over && !transition.self_loop;
    if (!transition.self_loop) phone_over = transition.leaves_phone;
    if (starts_phone &&
        (transition.role == PhoneRole::kBegin || transition.role == PhoneRole::kWholeWord)) {
      spans.emplace_back(frame, frame);
    }
    ++frame;
    if (!spans.empty() && transition.role != PhoneRole::kNonWord) spans.back().second = frame;
  }
  return spans;
}

}  // namespace

std::vector<TimedWord> WordsOnPath(std::span<const Link> path, const Transitions& transitions) {
  std::vector<TimedWord> words;
  float frame = 0;
  for (const Link& link : path) {
    if (link.labels.word != 0)
      words.push_back({static_cast<uint32_t>(link.labels.word), frame, frame});
    if (link.labels.transition == 0) continue;
    ++frame;
    if (!words.empty() && !transitions[link.labels.transition].silence) {
      words.back().end_frame = frame;
    }
  }
  if (transitions.back().role == PhoneRole::kUnknown) return words;
  const std::vector<std::pair<float, float>> spans = WordSpans(path, transitions);
  for (size_t i = 0; i < words.size(); ++i) {
    std::tie(words[i].first_frame, words[i].end_frame) =
        i < spans.size() ? spans[i] : std::pair(frame, frame);
  }
  return words;
}

int TrailingSilenceFrames(std::span<const Link> path, const Transitions& transitions) {
  int frames = 0;
  for (const Link& link : std::views::reverse(path)) {
    if (link.labels.transition == 0) continue;
    if (!transitions[link.labels.transition].silence) break;
    ++frames;
  }
  return frames;
}

int TrailingPhoneFrames(std::span<const Link> path, const Transitions& transitions) {
  int frames = 0;
  int phone = 0;
  for (const Link& link : std::views::reverse(path)) {
    if (link.labels.transition == 0) continue;
    const int later = std::exchange(phone, transitions[link.labels.transition].phone);
    if (frames > 0 && phone != later) break;
    ++frames;
  }
  return frames;
}

void SilenceWeighting::Weigh(std::span<const Link> path, const Transitions& transitions,
                             std::span<float> weights) const {
  size_t frame = weights.size();
  uint32_t repeated = 0;
  int run = 0;
  for (const Link& link : std::views::reverse(path)) {
    const uint32_t id = link.labels.transition;
    if (id == 0) continue;
    if (frame-- == 0) return;
    weights[frame] = transitions[id].silence ? silence_weight : 1;
    run = std::exchange(repeated, id) == id ? run + 1 : 1;
    if (max_state_frames > 0 && run >= max_state_frames) {
      std::ranges::fill(weights.subspan(frame, run), silence_weight);
    }
  }
}

}  // namespace parley::speech
