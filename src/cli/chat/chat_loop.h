#pragma once

#include "absl/status/statusor.h"
#include "cli/chat/conversation.h"

namespace parley::cli {

// Prints the answer as it is generated.
absl::StatusOr<TurnFigures> PrintAnswer(Conversation& conversation, Question question);

// Takes messages and commands from standard input until it ends. The first message gets the media
// of `first`.
absl::Status RunChatLoop(Conversation& conversation, Question first);

}  // namespace parley::cli
