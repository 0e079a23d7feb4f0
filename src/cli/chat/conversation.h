// A session for `parley chat`, in this process or on a server.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/common/server_flags.h"
#include "serving/models/llm/llm_config.h"

namespace parley::cli {

struct ConversationOptions {
  std::string model;
  std::string system;  // empty for the chat template's default
  double temperature = 1;
  std::optional<int> max_tokens;
  std::optional<int> seed;
  std::string json_schema;       // may be empty
  std::string reasoning_effort;  // may be empty
};

struct UserMessage {
  std::string text;
  // The contents of image and audio files.
  std::vector<std::string> images;
  std::vector<std::string> audio;
};

// What /stats shows of an answer. Rates are in tokens a second.
struct TurnStats {
  int session_tokens = 0;
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int output_tokens = 0;
  int encoded_media = 0;
  double encoder_ms = 0;
  double first_token_ms = 0;
  double prefill_rate = 0;
  double decode_rate = 0;
  bool reached_limit = false;
};

class Conversation {
 public:
  using OnText = std::function<void(std::string_view reasoning, std::string_view text)>;
  using OnDone = std::function<void(absl::StatusOr<TurnStats>)>;

  virtual ~Conversation() = default;

  // The callbacks may come on other threads, and must not block. `on_done` comes once, and last. A
  // turn that fails or is cancelled is forgotten.
  virtual void Send(UserMessage message, OnText on_text, OnDone on_done) = 0;
  virtual void Cancel() = 0;

  virtual absl::Status Checkpoint(std::string label) = 0;
  virtual absl::Status Rewind(std::string label) = 0;
};

absl::StatusOr<std::unique_ptr<Conversation>> OpenLocalConversation(
    const ConversationOptions& options, const serving::LlmSettings& settings);
absl::StatusOr<std::unique_ptr<Conversation>> OpenRemoteConversation(
    const ConversationOptions& options, const ServerFlags& server);

}  // namespace parley::cli
