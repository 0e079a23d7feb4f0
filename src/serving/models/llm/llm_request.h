// What a request to a language model asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/engine.h"
#include "serving/model.h"
#include "serving/models/llm/tool_call_parser.h"

namespace parley::serving {

enum class LlmOp {
  kGenerate,
  kPrefill,
  kDecode,
  kScore,
  kCheckpoint,
  kRewind,
  kClone,
  kCancel,
  kStatus
};

struct LlmRequest {
  static std::vector<TensorSpec> Specs();

  LlmOp op = LlmOp::kGenerate;
  SessionOptions session;  // counts on a first request
  std::optional<int> candidate;
  std::string label;
  Content content;
  std::vector<Content> targets;
  DecodeOptions decode;
  std::optional<CallSyntax> calls;  // if the answer may call tools

  bool stream = false;
  std::string echo;                  // goes before each candidate's text
  std::vector<TokenId> echo_tokens;  // and then these
  // The outputs that its return_ inputs ask for.
  std::vector<std::string> returns;
  std::vector<std::string> warnings;
};

// Of a request that has passed Validate.
absl::StatusOr<LlmRequest> ReadLlmRequest(const Request& request, const EngineInfo& engine,
                                          Speculation speculation);

// Nothing for a request whose op is at fault, which ReadLlmRequest then reports.
Intent ReadIntent(const Request& request);

}  // namespace parley::serving
