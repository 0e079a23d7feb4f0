// The first stage of a call that computes: its context as tokens, and its media as embeddings.
#pragma once

#include <optional>

#include "llm/call_scope.h"

namespace parley::llm {

// Each makes the scope's jobs carry the embeddings, unless the call is interrupted and will have no
// jobs. With no media to work on, `next` is called at once.

// The session's conversation up to the start of an answer: with the content, which must not be
// empty, or else with the turn that is already open.
void PrepareQuestion(const Scope& scope, std::optional<Content> content, Reply<Conversation> next);
// The session's conversation as it is. It must have tokens.
void PrepareContext(const Scope& scope, Reply<Conversation> next);

}  // namespace parley::llm
