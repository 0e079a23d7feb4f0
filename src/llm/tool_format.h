#pragma once

#include "parley/engine.h"
#include "text/chat_template.h"

namespace parley::llm {

// Renders a short chat with a tool call, and sees in which format the template wrote it.
ToolFormat FindToolFormat(const text::ChatTemplate& chat_template);

}  // namespace parley::llm
