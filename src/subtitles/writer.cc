#include "subtitles/writer.h"

#include <utility>
#include <vector>

namespace parley::subtitles {

std::string Writer::Add(const Transcript& utterance, int channel) {
  std::vector<Cue> cues = MakeCues(utterance, channel);
  if (cues.empty()) return "";
  // Another channel's next utterance may start between these cues, but not before them.
  const double settled = cues.front().start;
  ProlongLast(settled);
  for (Cue& cue : cues) held_.emplace(double{cue.start}, std::move(cue));
  return Release(live_ ? held_.end() : held_.lower_bound(settled));
}

std::string Writer::Finish(double duration) {
  ProlongLast(duration);
  return Release(held_.end());
}

// Whisper's utterances end with their last word, which leaves a short one no time to be read.
void Writer::ProlongLast(double limit) {
  if (!held_.empty()) Prolong(held_.rbegin()->second, limit);
}

std::string Writer::Release(std::multimap<double, Cue>::iterator end) {
  const bool vtt = format_ == Format::kVtt;
  std::string text(vtt && !std::exchange(started_, true) ? kVttHeader : "");
  for (auto next = held_.begin(); next != end; next = held_.erase(next)) {
    text += vtt ? FormatVttCue(next->second) : FormatSrtCue(next->second, ++count_);
  }
  return text;
}

}  // namespace parley::subtitles
