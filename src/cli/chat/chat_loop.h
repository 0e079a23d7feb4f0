#pragma once

#include "absl/status/statusor.h"
#include "cli/chat/conversation.h"

namespace parley::cli {

// Prints the answer as it is generated.
absl::StatusOr<TurnStats> PrintAnswer(Conversation& conversation, UserMessage message);

// Takes messages and commands from standard input until it ends. The first message gets the media
// of `first`.
absl::Status RunChatLoop(Conversation& conversation, UserMessage first);

}  // namespace parley::cli
