// What a session has heard and said, as text and as tokens.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/answer_text.h"
#include "llm/model.h"

namespace parley::llm {

// What never changes in a session.
struct Setting {
  std::shared_ptr<const Model> model;
  std::string owner;
  bool chat = true;
  bool parse_special_tokens = false;
  int context_length = 0;
  int max_answer_tokens = 0;
  std::string template_variables;
};

// INVALID_ARGUMENT for content that is too large, is not UTF-8, or is not text or tokens. `total`
// counts the bytes of a call's contents.
absl::Status CheckContent(const Setting& setting, const Content& content, size_t& total);
bool IsEmpty(const Content& content);

// The tokens of checked content, with no template. `at_start` begins a sequence.
absl::StatusOr<std::vector<TokenId>> EncodeContent(const Setting& setting, const Content& content,
                                                   bool at_start);

// OUT_OF_RANGE if the context cannot hold this many tokens.
absl::Status CheckRoom(const Setting& setting, size_t tokens, std::string_view what);

// A value: a change gives a new one, so that a failed call has nothing to undo.
class Conversation {
 public:
  // It has no tokens until it is first extended.
  static absl::StatusOr<Conversation> From(const Setting& setting,
                                           const std::vector<Message>& messages);

  // With the content, which may be empty, in the user's open turn. Its tokens end where the answer
  // begins, and leave room for one.
  absl::StatusOr<Conversation> WithContent(const Setting& setting, const Content& content) const;
  // Of a conversation from WithContent.
  absl::StatusOr<Conversation> WithAnswer(const Setting& setting, const AnswerRecord& answer) const;

  const std::vector<TokenId>& tokens() const { return tokens_; }
  const std::vector<text::ChatMessage>& messages() const { return messages_; }
  bool turn_open() const { return turn_open_; }

 private:
  absl::Status Render(const Setting& setting);

  std::vector<TokenId> tokens_;
  bool turn_open_ = false;
  // The rest is for chats.
  std::vector<text::ChatMessage> messages_;
  text::Prompt prompt_;  // what the tokens stand for
  // After each control token and each sampled token. Encoding starts again from a seam, so sampled
  // tokens stay, and other text has the same tokens however it was split into calls.
  std::vector<Seam> seams_;
};

}  // namespace parley::llm
