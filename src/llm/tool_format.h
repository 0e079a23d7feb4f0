#pragma once

#include "parley/engine.h"
#include "text/chat_template.h"

namespace parley::llm {

// Renders a short chat with a call, and looks at what the template made of it.
ToolFormat FindToolFormat(const text::ChatTemplate& chat_template);

}  // namespace parley::llm
