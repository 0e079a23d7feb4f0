// Function tools and tool_choice in the flat shape of the Responses and Realtime APIs.
#pragma once

#include "absl/status/status.h"
#include "serving/generation.h"

namespace parley::frontend::openai {

class Field;

// Replaces the chat's tools and its choice among them. Either field may be missing. Naming one
// function turns parallel calls off. Hosted tools, such as web search, are refused.
absl::Status ReadFlatTools(const Field& tools, const Field& choice, Chat& chat);

}  // namespace parley::frontend::openai
