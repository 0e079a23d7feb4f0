#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "parley/synthesizer.h"
#include "voice/history.h"
#include "voice/speakable.h"
#include "voice/strand.h"

namespace parley::voice {

// Speaks one answer: synthesizes a little ahead, and sends the sound once it may play. Sound that
// has been sent cannot be taken back, so a paced answer leaves only just before it is due.
// Not thread-safe: the synthesizer and the clock reach it through `post`.
class Speaker {
 public:
  struct Output {
    std::function<void(std::vector<float>)> on_sound;
    std::function<bool()> congested;  // may be null
    bool paced = false;
  };

  // It marks the timeline. `on_end` is called through `post`, once all is sent or has failed.
  Speaker(std::unique_ptr<SynthesisStream> stream, int sample_rate, Timeline& timeline,
          Clock& clock, Post post, std::function<void(absl::Status)> on_end);
  Speaker(const Speaker&) = delete;
  Speaker& operator=(const Speaker&) = delete;
  ~Speaker();

  void Say(std::string_view written, bool last);
  void Play(Output output);
  // Pauses a paced answer for a while, or lets it go on.
  void Hold(bool held);

  // If the listener plays each piece as soon as it can.
  double PlayedSeconds() const;

 private:
  void Advance();
  void OnRead(absl::StatusOr<Sound> sound);
  void SendWhatIsDue();
  void Send(size_t count);
  void AdvanceAt(Clock::Time time);
  void End(absl::Status status);
  size_t SamplesIn(Clock::Duration duration) const;

  const std::unique_ptr<SynthesisStream> stream_;
  const int sample_rate_;
  Timeline& timeline_;
  Clock& clock_;
  const Post post_;
  std::function<void(absl::Status)> on_end_;  // null once it has been posted

  Speakable speakable_;
  bool reading_ = false;
  bool read_all_ = false;
  std::deque<float> unsent_;
  size_t sent_ = 0;
  std::optional<Output> output_;
  Clock::Time held_until_;
  Clock::Time played_out_;  // when the listener comes to the end of what was sent
  std::optional<Clock::Timer> timer_;
};

}  // namespace parley::voice
