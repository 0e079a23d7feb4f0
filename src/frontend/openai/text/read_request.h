#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "serving/request.h"

namespace parley::frontend::openai {

class Field;

enum class TextApi { kChat, kPlain };

// A plain completion's prompt is text or tokens. A chat's has neither.
struct Prompt {
  size_t bytes() const { return text.size() + tokens.size() * sizeof(TokenId); }

  std::string text;
  std::vector<TokenId> tokens;
};

// What a client wants its reply to look like.
struct ReplyShape {
  TextApi api = TextApi::kChat;
  int candidates = 1;  // for each prompt
  bool stream = false;
  bool stream_usage = false;
  bool logprobs = false;
  bool echo = false;
  bool may_call = false;
  std::vector<Prompt> prompts;
};

struct TextRequest {
  std::string model;
  ReplyShape shape;
  std::vector<serving::Request> requests;  // one for each prompt
  std::string constraint_param;            // the field from which a grammar is made
};

// Errors name their `param`.
absl::StatusOr<TextRequest> ReadTextRequest(TextApi api, std::string_view body);

// Parts of that, for other routes.
absl::StatusOr<Prompt> ReadPrompt(const Field& field);
// The sampler's fields, and `response_format` or another constraint.
absl::StatusOr<DecodeOptions> ReadSampling(const Field& body, std::string& constraint_param);

}  // namespace parley::frontend::openai
