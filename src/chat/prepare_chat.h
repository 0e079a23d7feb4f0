#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "chat/tool_call_parser.h"
#include "parley/chat.h"

namespace parley {

// Turns a chat into a session's messages and template variables, and its tools into a constraint.
// Gives the syntax of the calls that the answer may have, if it may have any.
absl::StatusOr<std::optional<CallSyntax>> PrepareChat(const EngineInfo& engine, Chat chat,
                                                      SessionOptions& session,
                                                      DecodeOptions& decode);

}  // namespace parley
