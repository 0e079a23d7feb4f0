#include "voice/reply.h"

#include <algorithm>
#include <utility>

namespace parley::voice {

std::shared_ptr<Reply> Reply::Start(Settings settings, std::vector<Item> prompt, Clock& clock,
                                    const Post& post) {
  auto reply = std::make_shared<Reply>();
  reply->settings_ = std::move(settings);
  reply->prompt_ = std::move(prompt);
  reply->post_ = WhileAlive(post, reply);
  if (const std::shared_ptr<Synthesizer>& synthesizer = reply->settings_.synthesizer) {
    auto stream = synthesizer->OpenStream(reply->settings_.sound);
    reply->failure_ = stream.status();
    if (!stream.ok()) return reply;
    reply->speaking_ = true;
    reply->speaker_.emplace(*std::move(stream), reply->settings_.sound.sample_rate,
                            *reply->timeline_, clock, reply->post_,
                            [self = reply.get()](const absl::Status& status) {
                              self->speaking_ = false;
                              self->failure_.Update(status);
                              self->Deliver();
                            });
  }
  reply->Generate();
  return reply;
}

void Reply::Generate() {
  Responder::Work work =
      settings_.responder->Answer(prompt_, Posting(post_, std::bind_front(&Reply::OnText, this)),
                                  Posting(post_, std::bind_front(&Reply::OnGenerated, this)));
  if (!work.ok()) return OnGenerated(work.status());
  work_ = *std::move(work);
}

void Reply::OnText(const std::string& text) {
  unsent_ += text;
  Deliver();
  if (speaker_) speaker_->Say(text, false);
}

void Reply::OnGenerated(absl::StatusOr<Responder::Outcome> outcome) {
  if (absl::IsOutOfRange(outcome.status()) && ShortenPrompt()) return Generate();
  failure_.Update(outcome.status());
  if (outcome.ok()) {
    outcome_ = *std::move(outcome);
    if (speaker_) speaker_->Say("", true);
  }
  Deliver();
}

bool Reply::ShortenPrompt() {
  size_t bytes = 0;
  for (const Item& item : prompt_) bytes += PromptBytes(item);
  const std::vector<std::string> ids = OldestTurns(prompt_, bytes / 2);
  left_out_.insert(left_out_.end(), ids.begin(), ids.end());
  return std::erase_if(prompt_,
                       [&](const Item& item) { return std::ranges::count(ids, item.id) > 0; }) > 0;
}

void Reply::Release(Listener listener) {
  listener_ = std::move(listener);
  Deliver();
  if (speaker_ && listener_) speaker_->Play(listener_->sound);
}

void Reply::Deliver() {
  if (!listener_) return;
  if (!unsent_.empty()) {
    timeline_->text += unsent_;
    listener_->on_text(std::exchange(unsent_, {}));
  }
  if (!failure_.ok()) return std::exchange(listener_, std::nullopt)->on_end(failure_);
  if (outcome_ && !speaking_) std::exchange(listener_, std::nullopt)->on_end(*outcome_);
}

std::optional<double> Reply::PlayedSeconds() const {
  return speaker_ ? std::optional(speaker_->PlayedSeconds()) : std::nullopt;
}

}  // namespace parley::voice
