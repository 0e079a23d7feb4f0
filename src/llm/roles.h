// Clients send roles in any order, but many chat templates refuse or drop what they do not expect.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "parley/generation.h"

namespace parley::llm {

using RenderMessages = absl::FunctionRef<absl::StatusOr<std::string>(std::span<const Message>)>;

// Rearranges the messages so that the template writes them all, in their order. Each repair applies
// only if the template fails on a small chat of that shape:
//
// - Leading system messages are joined.
// - A system message that has no place becomes the user's.
// - An empty message of the user goes before a greeting, or after a lone system prompt.
// - Messages of one speaker in a row are joined.
std::vector<Message> FitRoles(std::vector<Message> messages, RenderMessages render);

// Adds text or a medium to the content, and merges adjacent text.
void AppendPart(const Part& part, Content& content);

}  // namespace parley::llm
