// The first stage of a call that runs the model: tokenizes its prompt, and encodes its media.
#pragma once

#include <optional>

#include "llm/call_scope.h"

namespace parley::llm {

// Both put the media's embeddings into the scope, unless the call is interrupted and will have no
// jobs. With no media to work on, `next` is called at once.

// Gives the conversation up to the start of an answer: with the content added, which must not be
// empty, or else with the turn that is already open.
void PreparePrompt(const Scope& scope, std::optional<Content> content, Reply<Conversation> next);
// Gives the conversation unchanged. It must have tokens.
void PrepareContext(const Scope& scope, Reply<Conversation> next);

}  // namespace parley::llm
