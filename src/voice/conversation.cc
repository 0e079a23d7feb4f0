#include "voice/conversation.h"

#include <utility>

#include "base/status_macros.h"

namespace parley::voice {

absl::StatusOr<std::shared_ptr<Conversation>> Conversation::Open(Engine& engine,
                                                                 ConversationOptions options) {
  auto opened = std::make_shared<Conversation>();
  const int interrupt_words = options.interrupt_words;
  opened->chat_.emplace(engine, std::move(options),
                        [weak = std::weak_ptr(opened)](Executor::Task task) {
                          if (const auto self = weak.lock()) self->Run(std::move(task));
                        });
  opened->turns_.emplace(*opened->chat_, interrupt_words);
  PARLEY_RETURN_IF_ERROR(opened->chat_->Open());
  return opened;
}

void Conversation::Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done) {
  Run([this, options = std::move(options), done = std::move(done)]() mutable {
    chat_->Check(std::move(options), std::move(done));
  });
}

void Conversation::Push(Chunk chunk, Sink sink) {
  Run([this, chunk = std::move(chunk), sink = std::move(sink)]() mutable {
    if (chunk.decode) chat_->SetDecodeOptions(*std::move(chunk.decode));
    turns_->Push(std::move(chunk), std::move(sink));
  });
}

void Conversation::Cancel() {
  Run([this] { turns_->Cancel(); });
}

}  // namespace parley::voice
