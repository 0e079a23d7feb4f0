#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "serving/models/voice/dialogue.h"
#include "serving/models/voice/strand.h"
#include "serving/models/voice/turn_taker.h"
#include "serving/models/voice/voice_model.h"
#include "serving/models/voice/voice_request.h"

namespace parley::serving {

// One conversation: runs each request on a sequence of the speech model, and hands what that hears
// to a TurnTaker, whose events are the responses.
class VoiceSequence final : public Sequence, public std::enable_shared_from_this<VoiceSequence> {
 public:
  explicit VoiceSequence(std::shared_ptr<VoiceModel> model) : model_(std::move(model)) {}

  void Run(Request request, Reply reply) override;
  void Cancel() override;

 private:
  struct Job;

  absl::Status Begin(Request request, const std::shared_ptr<Job>& job);
  absl::Status Open(const VoiceRequest& first);
  DecodeOptions DefaultDecodeOptions() const;
  void Listen(Request speech, const std::shared_ptr<Job>& job);
  void OnSpeech(const std::shared_ptr<Job>& job, const Response& response);

  const std::shared_ptr<VoiceModel> model_;
  Strand strand_;  // for all that follows

  std::shared_ptr<LlmModel> llm_;
  std::shared_ptr<Sequence> speech_;
  std::optional<Dialogue> dialogue_;
  std::optional<TurnTaker> turns_;
  std::optional<std::string> sampling_json_;
  bool interruptible_ = true;
  bool cancelled_ = false;
};

}  // namespace parley::serving
