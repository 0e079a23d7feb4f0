// Turns a conversation into a prompt, as `apply_chat_template` of transformers does, except that
// only the template can write control tokens.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "text/tokenizer.h"

namespace parley::text {

struct ChatMessage {
  std::string role;
  std::string content;
  // Empty, or a JSON object of more fields, such as `tool_calls`. A `content` in it, such as a list
  // of parts, replaces the one above.
  std::string fields_json;
};

struct RenderOptions {
  bool add_generation_prompt = true;
  // Empty, or a JSON object of more variables, such as `enable_thinking` and `tools`.
  std::string variables_json;
};

// Puts `members`, such as `"a":1`, before those of `object`, which may be empty and whose own win.
// It joins them as text, which keeps the order of the keys, and leaves any fault for Render.
std::string WithMembers(std::string_view members, std::string_view object);

// Immutable and thread-safe.
class ChatTemplate {
 public:
  // The model's own template, or NOT_FOUND if it has none.
  static absl::StatusOr<std::shared_ptr<const ChatTemplate>> Load(
      const std::shared_ptr<const Tokenizer>& tokenizer);
  // From Jinja source. A syntax error is INVALID_ARGUMENT.
  static absl::StatusOr<std::shared_ptr<const ChatTemplate>> Compile(
      const std::shared_ptr<const Tokenizer>& tokenizer, std::string_view source);

  ~ChatTemplate();

  // Every string of the messages and the variables stays text. INVALID_ARGUMENT if the template
  // refuses the conversation, fails, runs too long, or writes more than kMaxTextBytes.
  absl::StatusOr<Prompt> Render(std::span<const ChatMessage> messages,
                                const RenderOptions& options = {}) const;

  std::string_view source() const;

 private:
  ChatTemplate() = default;

  struct Handle;
  std::unique_ptr<Handle> handle_;
};

}  // namespace parley::text
