#include "voice/speaker.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace parley::voice {
namespace {

using namespace std::chrono_literals;

// The listener holds between kLead and kLead + kPiece of a paced answer. With the 100 ms that it
// takes to notice speech, the sound then stops within 200 ms.
constexpr Clock::Duration kLead = 60ms;
constexpr Clock::Duration kPiece = 20ms;
constexpr Clock::Duration kUnpacedPiece = 500ms;
// A hold that is not renewed ends, since the client may have stopped sending.
constexpr Clock::Duration kHold = 1500ms;
// Against a click where the sound pauses.
constexpr Clock::Duration kFade = 5ms;
// How much is synthesized ahead: little of an answer that may be discarded, and afterwards enough
// to hide the start of the next clause.
constexpr Clock::Duration kAheadWhileWaiting = 500ms;
constexpr Clock::Duration kAhead = 2s;

double Seconds(Clock::Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

Speaker::Speaker(std::unique_ptr<SynthesisStream> stream, int sample_rate, Timeline& timeline,
                 Clock& clock, Post post, std::function<void(absl::Status)> on_end)
    : stream_(std::move(stream)),
      sample_rate_(sample_rate),
      timeline_(timeline),
      clock_(clock),
      post_(std::move(post)),
      on_end_(std::move(on_end)) {}

Speaker::~Speaker() {
  if (timer_) clock_.Cancel(*timer_);
}

void Speaker::Say(std::string_view written, bool last) {
  if (absl::Status status = stream_->Push(speakable_.Add(written, last), last); !status.ok()) {
    return End(std::move(status));
  }
  Advance();
}

void Speaker::Play(Output output) {
  output_ = std::move(output);
  Advance();
}

void Speaker::Hold(bool held) {
  if (!output_ || !output_->paced) return;
  const Clock::Time now = clock_.Now();
  const bool was_held = std::exchange(held_until_, held ? now + kHold : Clock::Time()) > now;
  if (held == was_held) return;
  if (!held) return Advance();
  const size_t fade = SamplesIn(kFade);
  if (sent_ == 0 || unsent_.size() < 2 * fade) return;
  for (size_t i = 0; i < fade; ++i) {
    const float gain = static_cast<float>(i) / static_cast<float>(fade);
    unsent_[fade - 1 - i] *= gain;
    unsent_[fade + i] *= gain;
  }
  Send(fade);
}

double Speaker::PlayedSeconds() const {
  const double unplayed = Seconds(std::max<Clock::Duration>(played_out_ - clock_.Now(), 0s));
  return timeline_.sent_seconds - unplayed;
}

void Speaker::Advance() {
  if (!on_end_) return;
  if (output_) SendWhatIsDue();
  if (read_all_) {
    if (output_ && unsent_.empty()) End(absl::OkStatus());
  } else if (!reading_ && unsent_.size() < SamplesIn(output_ ? kAhead : kAheadWhileWaiting)) {
    reading_ = true;
    stream_->ReadAsync(Posting(post_, std::bind_front(&Speaker::OnRead, this)));
  }
}

void Speaker::OnRead(absl::StatusOr<Sound> sound) {
  reading_ = false;
  if (!sound.ok()) return End(sound.status());
  read_all_ = sound->last;
  unsent_.insert(unsent_.end(), sound->samples.begin(), sound->samples.end());
  timeline_.marks.push_back({static_cast<double>(sent_ + unsent_.size()) / sample_rate_,
                             speakable_.WrittenBytes(sound->spoken_bytes)});
  Advance();
}

void Speaker::SendWhatIsDue() {
  while (!unsent_.empty()) {
    const Clock::Time now = clock_.Now();
    if (held_until_ > now) return AdvanceAt(held_until_);
    if (output_->congested && output_->congested()) return AdvanceAt(now + kPiece);
    const Clock::Duration lead = std::max<Clock::Duration>(played_out_ - now, 0s);
    if (output_->paced && lead > kLead) return AdvanceAt(played_out_ - kLead);
    const Clock::Duration due = output_->paced ? kLead + kPiece - lead : kUnpacedPiece;
    Send(std::min(unsent_.size(), SamplesIn(due)));
  }
}

void Speaker::Send(size_t count) {
  std::vector<float> samples(unsent_.begin(), unsent_.begin() + count);
  unsent_.erase(unsent_.begin(), unsent_.begin() + count);
  sent_ += count;
  timeline_.sent_seconds = static_cast<double>(sent_) / sample_rate_;
  played_out_ = std::max(played_out_, clock_.Now()) + Clock::Duration(1s) * count / sample_rate_;
  output_->on_sound(std::move(samples));
}

void Speaker::AdvanceAt(Clock::Time time) {
  if (timer_) clock_.Cancel(*timer_);
  timer_ = clock_.RunAt(time, [this, post = post_] { post([this] { Advance(); }); });
}

void Speaker::End(absl::Status status) {
  if (on_end_) post_(std::bind_front(std::exchange(on_end_, nullptr), std::move(status)));
}

size_t Speaker::SamplesIn(Clock::Duration duration) const { return duration * sample_rate_ / 1s; }

}  // namespace parley::voice
