#include "voice/user_turn.h"

#include <algorithm>
#include <array>
#include <utility>

#include "voice/spoken_words.h"

namespace parley::voice {
namespace {

// A recognizer without a word for a cough or a hum writes one like it, but doubts it.
constexpr float kDoubtfulWord = 0.6F;
// Speech that has brought no word for this long is not waited for. It includes the margin before.
constexpr double kMaxWordlessSeconds = 2.5;

// To talk on over one of these is worse than to stop for nothing.
constexpr auto kObjections = std::to_array<std::string_view>({"no", "stop", "wait"});

bool Matters(const Transcript& utterance) {
  const std::vector<Word>& words = utterance.words;
  const bool doubtful = words.size() == 1 && words[0].confidence < kDoubtfulWord &&
                        std::ranges::count(kObjections, words[0].text) == 0;
  return !doubtful && CountWordsButFillers(utterance.text) > 0;
}

}  // namespace

void UserTurn::Hear(std::vector<Transcript>& transcripts) {
  if (transcripts.empty()) return;
  open_ = {};
  if (!transcripts.back().final) {
    open_ = std::move(transcripts.back());
    transcripts.pop_back();
  }
  if (InUtterance()) at_endpoint_ = false;
  for (const Transcript& utterance : transcripts) {
    if (closed_.empty()) closed_start_ = utterance.start;
    closed_end_ = utterance.end;
    AppendUtterance(utterance.text, closed_);
    closed_matters_ |= Matters(utterance);
    at_endpoint_ = utterance.endpoint;
  }
}

void UserTurn::Continue(std::string earlier) {
  at_endpoint_ |= closed_.empty() && !InUtterance();
  AppendUtterance(closed_, earlier);
  closed_ = std::move(earlier);
}

std::string UserTurn::TakeClosed() {
  closed_matters_ = at_endpoint_ = false;
  return std::exchange(closed_, {});
}

std::string UserTurn::text() const {
  std::string text = closed_;
  AppendUtterance(open_.text, text);
  return text;
}

std::optional<TimeRange> UserTurn::times() const {
  const bool is_open = InUtterance() || CountWords(open_.text) > 0;
  if (closed_.empty() && !is_open) return std::nullopt;
  return TimeRange{closed_.empty() ? open_.start : closed_start_,
                   is_open ? open_.end : closed_end_};
}

bool UserTurn::InUtterance() const {
  return open_.activity == Activity::kSpeech || open_.activity == Activity::kPause;
}

bool UserTurn::TakesFloor(int open_words) const {
  return closed_matters_ || CountWordsButFillers(open_.text) >= open_words;
}

bool UserTurn::MayTakeFloor() const {
  if (open_.activity == Activity::kOnset) return true;
  if (!InUtterance()) return false;
  if (CountWordsButFillers(open_.text) > 0) return true;
  return open_.activity == Activity::kSpeech && open_.end - open_.start < kMaxWordlessSeconds;
}

bool UserTurn::InPause() const {
  if (open_.activity == Activity::kPause) return CountWords(text()) > 0;
  return has_closed() && !InUtterance() && CountWords(open_.text) == 0;
}

bool UserTurn::AtEndpoint(int open_words) const {
  const bool goes_on = open_words > 0 && (open_.activity != Activity::kSilence ||
                                          CountWords(open_.text) >= open_words);
  return has_closed() && ((at_endpoint_ && !goes_on) || closed_.size() > kMaxBytes);
}

}  // namespace parley::voice
