#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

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

  absl::Status Begin(Request request, const std::shared_ptr<Pending>& pending);
  absl::Status Open(const std::string& owner, const VoiceInput& first);
  DecodeOptions DefaultDecodeOptions() const;
  void Recognize(Request speech, const std::shared_ptr<Pending>& pending);

  const std::shared_ptr<VoiceModel> model_;

  // For the request that has its turn.
  std::shared_ptr<LlmModel> llm_;
  std::optional<std::string> settings_key_;
  bool interruptible_ = true;

  std::mutex mutex_;  // for Cancel
  // The first request sets these two, under mutex_.
  std::shared_ptr<Sequence> speech_;
  std::shared_ptr<voice::Conversation> conversation_;
  bool cancelled_ = false;  // guarded by mutex_
};

}  // namespace parley::serving
