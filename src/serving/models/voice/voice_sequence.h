#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "serving/models/voice/chat_responder.h"
#include "serving/models/voice/voice_model.h"
#include "voice/conversation.h"

namespace parley::serving {

// Runs each request on a sequence of the speech model, and pushes the transcripts into a
// voice::Conversation, whose events are the responses.
class VoiceSequence final : public Sequence, public std::enable_shared_from_this<VoiceSequence> {
 public:
  explicit VoiceSequence(std::shared_ptr<VoiceModel> model) : model_(std::move(model)) {}

  void Run(Request request, Reply reply) override;
  void Cancel() override;

 private:
  struct Pending;
  // What the client has chosen.
  struct Choices {
    VoiceSetup setup;
    std::optional<AnswerSettings> sampling;
  };

  absl::Status Begin(const std::shared_ptr<Pending>& pending);
  absl::Status Check(const std::shared_ptr<Pending>& pending);
  void Perform(const std::shared_ptr<Pending>& pending);
  void Recognize(const std::shared_ptr<Pending>& pending);
  void Converse(const std::shared_ptr<Pending>& pending, absl::Status status);

  const std::shared_ptr<VoiceModel> model_;

  // For the request that has its turn.
  std::optional<VoiceModel::Parts> parts_;
  Choices choices_;

  std::mutex mutex_;  // guards the writing of these, for Cancel
  std::shared_ptr<Sequence> speech_;
  std::shared_ptr<Sequence> next_speech_;  // until it has accepted its first request
  std::shared_ptr<voice::Conversation> conversation_;
  bool cancelled_ = false;
};

}  // namespace parley::serving
