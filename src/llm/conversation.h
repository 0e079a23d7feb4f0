// What a session has heard and said, as text and as tokens.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "llm/answer_text.h"
#include "llm/media/medium.h"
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
  bool samples_on_gpu = false;
};

// Moves the content's media to the end of `media`, of which those from `first` on belong to the
// same call. Their parts keep only their kind. INVALID_ARGUMENT past a limit, or for a kind that
// the model does not take.
absl::Status TakeMedia(const Setting& setting, Content& content, size_t first,
                       std::vector<Medium>& media);

// INVALID_ARGUMENT for text that is too large or is not UTF-8, and for unknown tokens. `total`
// counts the bytes of a call's contents.
absl::Status CheckContent(const Setting& setting, const Content& content, size_t& total);
bool IsEmpty(const Content& content);

// The tokens of checked content, with no media or template. `at_start` begins a sequence.
absl::StatusOr<std::vector<TokenId>> EncodeContent(const Setting& setting, const Content& content,
                                                   bool at_start);

// OUT_OF_RANGE if the context cannot hold this many tokens.
absl::Status CheckRoom(const Setting& setting, size_t tokens, std::string_view what);

// A value: a change gives a new one, so that a failed call has nothing to undo.
class Conversation {
 public:
  // It has no tokens until it is first extended.
  static absl::StatusOr<Conversation> From(const Setting& setting, std::vector<Message> messages,
                                           bool turn_open = false);

  // With the content, which may be empty, in the user's open turn. Its tokens end where the answer
  // begins, and leave room for one. `media` are its own and then the content's, all measured.
  absl::StatusOr<Conversation> WithContent(const Setting& setting, const Content& content,
                                           std::vector<Medium> media) const;
  // Of a conversation from WithContent.
  absl::StatusOr<Conversation> WithAnswer(const Setting& setting, const AnswerRecord& answer) const;

  const std::vector<TokenId>& tokens() const { return tokens_; }
  const std::vector<Medium>& media() const { return media_; }
  // Where the tokens of each piece of each medium begin.
  const std::vector<int>& piece_positions() const { return piece_positions_; }
  // With copies of the media.
  std::vector<Message> Messages() const;
  bool turn_open() const { return turn_open_; }

 private:
  absl::Status AddToMessage(const Content& content);
  absl::Status AddPlain(const Setting& setting, const Content& content, size_t first_medium);
  // A placeholder is added once for each token of the next piece.
  void AddToken(const Model& model, TokenId token);
  absl::StatusOr<text::Prompt> ApplyTemplate(const Setting& setting) const;
  absl::Status Render(const Setting& setting);

  std::vector<TokenId> tokens_;
  bool turn_open_ = false;
  std::vector<Medium> media_;
  std::vector<int> piece_positions_;
  // The rest is for chats.
  // No two text parts follow each other, and a medium's part has only its kind.
  std::vector<Message> messages_;
  text::Prompt prompt_;  // what the tokens stand for, with one placeholder for each piece
  // After each control token and each sampled token. Encoding starts again from a seam, so sampled
  // tokens stay, and other text has the same tokens however it was split into calls.
  std::vector<Seam> seams_;
};

}  // namespace parley::llm
