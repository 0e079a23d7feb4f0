#pragma once

#include <memory>
#include <string>

#include "serving/models/llm/llm_model.h"
#include "voice/responder.h"

namespace parley::serving {

// Puts a conversation's items to a served language model, as the chat of any other protocol is.
class ChatResponder final : public voice::Responder {
 public:
  ChatResponder(std::shared_ptr<LlmModel> model, std::string owner, const VoiceSetup& setup,
                DecodeOptions decode);

  // Finds out whether the model would answer, so that no spoken turn is lost to a fault in the
  // settings. It computes nothing.
  Work Check(absl::AnyInvocable<void(absl::Status)> done) const;

  Work Answer(std::span<const voice::Item> items, absl::AnyInvocable<void(std::string)> on_text,
              Session::Done<Outcome> done) const override;
  Work Prefill(std::span<const voice::Item> items, Session::Done<Usage> done) const override;
  Work ScoreEnd(std::span<const voice::Item> items, Session::Done<double> done) const override;

  int context_length() const override { return model_->engine().info().context_length; }
  size_t fixed_bytes() const override;

 private:
  struct Opened;

  absl::StatusOr<Opened> Open(std::span<const voice::Item> items, Generation::Op op,
                              bool continues = false) const;

  const std::shared_ptr<LlmModel> model_;
  Generation request_;  // without the items
};

}  // namespace parley::serving
