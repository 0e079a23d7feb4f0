// A whole conversation in one request, with the tools that its answer may call.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "parley/engine.h"
#include "serving/models/llm/llm_request.h"

namespace parley::serving {

struct ChatInputs {
  std::string_view messages;  // a JSON list
  // For the messages' parts of those kinds, in order.
  std::vector<std::string_view> images;
  std::vector<std::string_view> audio;
  std::optional<std::string_view> tools;  // a JSON list
  // Those of them that may be called, if not all.
  std::optional<std::vector<std::string>> allowed_tools;
  bool call_required = false;
  bool parallel_calls = true;
};

// Adds to the session's messages and variables. With tools, it sets `calls`, and replaces the
// constraint, which must have been read.
absl::Status ReadChat(const ChatInputs& inputs, const EngineInfo& engine, LlmRequest& read);

}  // namespace parley::serving
