// How tools and their calls are put to a model, and how it is held to their syntax.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "parley/chat.h"

namespace parley {

// A template with a tool format gets calls as fields, and its caller gives it the tools. For any
// other, tools, calls and results become text of the messages, in the tagged format.
std::vector<Message> WriteMessages(std::vector<ChatTurn> turns, std::span<const Tool> tools,
                                   ToolFormat format);

struct CallRules {
  ToolFormat format = ToolFormat::kTagged;
  bool required = false;
  bool parallel = true;
  std::optional<JsonSchema> answer_schema;  // for an answer without calls; unset allows any text
};

// In a call that the model chooses to make, only strict tools are held to their
// schemas, so that a schema which no grammar can enforce does not stand in the way.
LarkGrammar CallGrammar(std::span<const Tool> tools, const CallRules& rules);

}  // namespace parley
