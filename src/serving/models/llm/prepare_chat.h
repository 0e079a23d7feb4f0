#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "parley/engine.h"
#include "serving/generation.h"
#include "serving/models/llm/tool_call_parser.h"

namespace parley::serving {

// Turns the request's chat into its session's messages and template variables, and its tools into a
// constraint. Gives the syntax of the calls that the answer may have, if it may have any.
absl::StatusOr<std::optional<CallSyntax>> PrepareChat(const EngineInfo& engine,
                                                      Generation& request);

}  // namespace parley::serving
