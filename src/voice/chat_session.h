// The language model's side of a conversation, which prefills while the user speaks.
//
// Each call on the session starts from the checkpoint after the last answer, and has the user's
// whole turn. The engine's cache finds the tokens that have not changed. So what was computed ahead
// changes only how soon an answer comes, and never its text.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "base/executor.h"
#include "parley/engine.h"
#include "voice/events.h"

namespace parley::voice {

// Not thread-safe: the engine reaches it through `post`.
class ChatSession {
 public:
  // Runs a task in turn with all other uses of this object, or drops it if that is gone.
  using Post = std::function<void(Executor::Task)>;

  struct Listener {
    std::function<void(std::string_view)> on_text;
    std::function<void(absl::StatusOr<AnswerEnd>)> on_end;
  };

  ChatSession(Engine& engine, ConversationOptions options, Post post)
      : engine_(engine), options_(std::move(options)), post_(std::move(post)) {}

  // Call it once, first.
  absl::Status Open();

  // See Conversation::Check.
  void Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done);

  // For the answers that have yet to begin.
  void SetDecodeOptions(DecodeOptions options) { options_.decode = std::move(options); }

  // Prefills the user's turn so far. One prefill runs at a time, and then one for the latest text.
  // Not during an answer.
  void Prefill(std::string text);

  // If the answer fails before any text, the turn is forgotten.
  void Answer(std::string text, Listener listener);

  // Ends the answer, or the prefill, at once. The listener gets no more, and the history keeps
  // what it has got. If that is nothing, the turn is forgotten.
  void Stop();

  // The exchanges so far, dropped ones included.
  int turns() const { return turns_; }

 private:
  struct Exchange {
    std::string question;
    std::string answer;
    int tokens = 0;
  };

  void PrefillLatest();
  void Generate();
  void OnAnswerEnd(const absl::StatusOr<parley::Answer>& answer);
  void BeginWork();
  void CancelWork();
  void ForgetTurn();
  void KeepExchange(bool session_has_it);
  void DropOldestDownTo(int tokens);
  int HistoryTokens() const;
  int CountTokens(std::string_view text) const;
  // A callback for the engine, which acts only if the present work is still wanted by then.
  template <typename Result, typename Act>
  auto IfCurrent(Act act);

  Engine& engine_;
  ConversationOptions options_;
  const Post post_;
  int fixed_tokens_ = 0;  // of options_.session.messages

  std::unique_ptr<Session> session_;
  std::unique_ptr<Session> trial_;  // for Check
  std::deque<Exchange> history_;
  int turns_ = 0;

  // The current turn.
  std::string text_;
  bool prefilled_ = false;
  std::string answer_text_;
  Listener listener_;

  bool working_ = false;
  uint64_t serial_ = 0;  // grows with each cancel, so that stale callbacks are dropped
  Call rewind_;
  Call call_;
};

}  // namespace parley::voice
