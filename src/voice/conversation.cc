#include "voice/conversation.h"

#include <utility>

#include "base/status_macros.h"
#include "voice/dialogue.h"
#include "voice/strand.h"
#include "voice/turn_taker.h"

namespace parley::voice {
namespace {

// Runs a Dialogue and its TurnTaker, which are not thread-safe, on one strand.
class StrandConversation final : public Conversation,
                                 public std::enable_shared_from_this<StrandConversation> {
 public:
  absl::Status Start(Engine& engine, ConversationOptions options) {
    dialogue_.emplace(engine, std::move(options.session),
                      [weak = weak_from_this()](Executor::Task task) {
                        if (const auto self = weak.lock()) self->strand_.Run(std::move(task));
                      });
    dialogue_->SetDecodeOptions(std::move(options.decode));
    turns_.emplace(*dialogue_, options.interrupt_words);
    return dialogue_->Open();
  }

  void Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done) override {
    Run([this, options = std::move(options), done = std::move(done)]() mutable {
      dialogue_->Check(std::move(options), std::move(done));
    });
  }

  void SetDecodeOptions(DecodeOptions options) override {
    Run([this, options = std::move(options)]() mutable {
      dialogue_->SetDecodeOptions(std::move(options));
    });
  }

  void Push(Chunk chunk, Sink sink) override {
    Run([this, chunk = std::move(chunk), sink = std::move(sink)]() mutable {
      turns_->Push(std::move(chunk), std::move(sink));
    });
  }

  void Cancel() override {
    Run([this] { turns_->Cancel(); });
  }

 private:
  // A task may drop the last other reference to the conversation.
  void Run(Executor::Task task) { shared_from_this()->strand_.Run(std::move(task)); }

  Strand strand_;  // for all that follows
  std::optional<Dialogue> dialogue_;
  std::optional<TurnTaker> turns_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Conversation>> Conversation::Open(Engine& engine,
                                                                 ConversationOptions options) {
  auto conversation = std::make_shared<StrandConversation>();
  PARLEY_RETURN_IF_ERROR(conversation->Start(engine, std::move(options)));
  return conversation;
}

}  // namespace parley::voice
