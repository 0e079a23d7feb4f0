// A session's messages, as text and as tokens.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/answer_text.h"
#include "llm/media/media_item.h"
#include "llm/model.h"

namespace parley::llm {

// The options of a session, which never change.
struct SessionConfig {
  std::shared_ptr<const Model> model;
  std::string owner;
  bool chat = true;
  bool parse_special_tokens = false;
  int context_length = 0;
  int max_answer_tokens = 0;
  std::string template_variables;
  bool samples_on_gpu = false;
  bool may_reason = true;
};

// Where the prompt leaves the model.
enum class AnswerStart { kInText, kFresh, kInReasoning, kAfterReasoning };

// Moves the content's media to the end of `media`, leaving parts that have only a kind. The items
// from `first` on count as one call's. INVALID_ARGUMENT past a limit, or for a kind that the model
// does not take.
absl::Status TakeMedia(const SessionConfig& config, Content& content, size_t first,
                       std::vector<MediaItem>& media);

// INVALID_ARGUMENT for text that is too large or is not UTF-8, and for unknown tokens. `total`
// counts the bytes of a call's contents.
absl::Status CheckContent(const SessionConfig& config, const Content& content, size_t& total);
bool IsEmpty(const Content& content);

// Tokenizes checked content that has no media, without a template. `at_start` begins a sequence.
absl::StatusOr<std::vector<TokenId>> EncodeContent(const SessionConfig& config,
                                                   const Content& content, bool at_start);

// OUT_OF_RANGE if the context cannot hold this many tokens.
absl::Status CheckRoom(const SessionConfig& config, size_t tokens, std::string_view what);

// Immutable: a change returns a new conversation, so that a failed call has nothing to undo.
class Conversation {
 public:
  // The result has no tokens until WithContent renders it.
  static absl::StatusOr<Conversation> From(const SessionConfig& config,
                                           std::vector<Message> messages, bool turn_open,
                                           bool continues);

  // Adds the content, which may be empty, to the user's open turn. The tokens end where the answer
  // begins, with room for one more. `media` is media() and then the content's, all measured.
  absl::StatusOr<Conversation> WithContent(const SessionConfig& config, const Content& content,
                                           std::vector<MediaItem> media) const;
  // Appends the answer to a conversation that WithContent returned.
  absl::StatusOr<Conversation> WithAnswer(const SessionConfig& config,
                                          const AnswerRecord& answer) const;

  const std::vector<TokenId>& tokens() const { return tokens_; }
  const std::vector<MediaItem>& media() const { return media_; }
  // The position of the first token of each piece of each media item.
  const std::vector<int>& piece_positions() const { return piece_positions_; }
  // The messages, with their media put back in.
  std::vector<Message> Messages() const;
  bool turn_open() const { return turn_open_; }
  // Of a conversation that WithContent returned.
  AnswerStart start() const { return start_; }

 private:
  absl::Status AddToMessage(const Content& content);
  absl::Status AddPlain(const SessionConfig& config, const Content& content, size_t first_item);
  // Repeats a placeholder token once for each embedding of the next piece.
  void AddToken(const Model& model, TokenId token);
  absl::StatusOr<text::Prompt> ApplyTemplate(const SessionConfig& config) const;
  absl::Status Render(const SessionConfig& config);
  AnswerStart FindStart(const ReasoningSyntax& syntax) const;

  std::vector<TokenId> tokens_;
  bool turn_open_ = false;
  std::vector<MediaItem> media_;
  std::vector<int> piece_positions_;
  // The rest is for chats. In a message, adjacent text parts are merged, and a media part has only
  // its kind.
  std::vector<Message> messages_;
  bool continues_ = false;  // the answer will go on from the last message
  AnswerStart start_ = AnswerStart::kInText;
  text::Prompt prompt_;  // what the tokens stand for, with one placeholder for each piece
  // After each control token and each sampled token. Tokenizing resumes at a boundary, so sampled
  // tokens stay, and other text has the same tokens however it was split into calls.
  std::vector<TokenBoundary> boundaries_;
};

}  // namespace parley::llm
