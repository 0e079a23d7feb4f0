#include "subtitles/writer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace parley::subtitles {
namespace {

constexpr double kEndOfTime = std::numeric_limits<double>::infinity();

std::string Timing(const Cue& cue, char decimal_mark) {
  const auto clock = [&](int64_t ms) {
    return absl::StrFormat("%02d:%02d:%02d%c%03d", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60,
                           decimal_mark, ms % 1000);
  };
  return absl::StrCat(clock(cue.start_ms), " --> ", clock(cue.end_ms), "\n");
}

std::string FormatSrtCue(const Cue& cue, int number) {
  std::string text = absl::StrCat(number, "\n", Timing(cue, ','));
  for (const std::string& line : cue.lines) {
    // SubRip has no escapes, and players take these for markup. So they become look-alikes.
    text += absl::StrReplaceAll(
        line, {{"<", "\u2039"}, {">", "\u203a"}, {"{", "("}, {"}", ")"}, {"\\", "\u2216"}});
    text += '\n';
  }
  return text + "\n";
}

std::string FormatVttCue(const Cue& cue) {
  std::string text = Timing(cue, '.');
  for (const std::string& line : cue.lines) {
    text += absl::StrReplaceAll(line, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
    text += '\n';
  }
  return text + "\n";
}

}  // namespace

std::string Writer::Add(const Transcript& utterance, int channel) {
  if (utterance.words.empty()) return "";
  const std::string label = channel == 0 ? "" : absl::StrCat("[", channel, "] ");
  CueCutter& cutter = cutters_.try_emplace(channel, layout_, label).first->second;
  std::vector<Cue> cues;
  for (const Word& word : utterance.words) cutter.Add(word, cues);
  if (live_) {
    cutter.Flush(utterance.end, cues);
    return Release(std::move(cues), kEndOfTime);
  }
  // Another channel's next utterance may start among these words, but not before them.
  const double now = utterance.words.front().start;
  double settled = now;
  for (auto& [number, each] : cutters_) {
    each.Advance(now, cues);
    settled = std::min(settled, each.held_from());
  }
  return Release(std::move(cues), settled);
}

std::string Writer::Finish(double duration) {
  std::vector<Cue> cues;
  for (auto& [number, cutter] : cutters_) cutter.Flush(duration, cues);
  return Release(std::move(cues), kEndOfTime);
}

std::string Writer::Release(std::vector<Cue> cues, double time) {
  for (Cue& cue : cues) held_.emplace(int64_t{cue.start_ms}, std::move(cue));
  const bool vtt = format_ == SubtitleFormat::kVtt;
  std::string text(vtt && !std::exchange(started_, true) ? "WEBVTT\n\n" : "");
  for (auto next = held_.begin(); next != held_.end() && next->first < time * 1000;
       next = held_.erase(next)) {
    text += vtt ? FormatVttCue(next->second) : FormatSrtCue(next->second, ++count_);
  }
  return text;
}

}  // namespace parley::subtitles
