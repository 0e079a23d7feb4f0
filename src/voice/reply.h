#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "voice/responder.h"
#include "voice/speaker.h"

namespace parley::voice {

// One answer, in text and sound. It begins at once, but gives nothing until it is released, so it
// can be made ahead and discarded. Dropping it ends it. Not thread-safe.
class Reply {
 public:
  struct Listener {
    std::function<void(std::string)> on_text;
    Speaker::Output sound;
    // Comes last, and may drop the reply.
    std::function<void(absl::StatusOr<Responder::Outcome>)> on_end;
  };

  static std::shared_ptr<Reply> Start(Settings settings, std::vector<Item> prompt, Clock& clock,
                                      const Post& post);

  // The caller holds a reference during this call.
  void Release(Listener listener);
  void Hold(bool held) {
    if (speaker_) speaker_->Hold(held);
  }

  const Settings& settings() const { return settings_; }
  std::shared_ptr<const Timeline> timeline() const { return timeline_; }
  // Nothing if the answer is not spoken.
  std::optional<double> PlayedSeconds() const;
  // The items that it had to leave out of its prompt.
  const std::vector<std::string>& left_out() const { return left_out_; }

 private:
  void Generate();
  void OnText(const std::string& text);
  void OnGenerated(absl::StatusOr<Responder::Outcome> outcome);
  bool ShortenPrompt();
  void Deliver();

  Settings settings_;
  std::vector<Item> prompt_;
  std::vector<std::string> left_out_;
  Post post_;
  std::optional<Listener> listener_;

  std::unique_ptr<Session> work_;
  std::string unsent_;
  const std::shared_ptr<Timeline> timeline_ = std::make_shared<Timeline>();
  std::optional<Speaker> speaker_;
  bool speaking_ = false;
  std::optional<Responder::Outcome> outcome_;
  absl::Status failure_;
};

}  // namespace parley::voice
