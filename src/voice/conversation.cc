#include "voice/conversation.h"

#include <utility>

namespace parley::voice {

std::shared_ptr<Conversation> Conversation::Open(Settings settings, std::string id_prefix,
                                                 Clock& clock) {
  auto opened = std::make_shared<Conversation>();
  opened->turns_.emplace(std::move(settings), std::move(id_prefix), clock,
                         [weak = std::weak_ptr(opened)](Executor::Task task) {
                           if (const auto self = weak.lock()) self->OnStrand(std::move(task));
                         });
  return opened;
}

void Conversation::Push(Chunk chunk, Sink sink) {
  OnStrand([this, chunk = std::move(chunk), sink = std::move(sink)]() mutable {
    turns_->Push(std::move(chunk), std::move(sink));
  });
}

void Conversation::Run(Command command, Sink sink) {
  OnStrand([this, command = std::move(command), sink = std::move(sink)]() mutable {
    turns_->Run(std::move(command), std::move(sink));
  });
}

void Conversation::Cancel() {
  OnStrand([this] { turns_->Cancel(); });
}

}  // namespace parley::voice
