// The language model's side of a conversation, which works ahead while the user speaks.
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
class Dialogue {
 public:
  // Runs a task in turn with all other uses of the dialogue, or drops it if that is gone.
  using Post = std::function<void(Executor::Task)>;

  struct Listener {
    std::function<void(std::string_view)> on_text;
    std::function<void(absl::StatusOr<AnswerEnd>)> on_end;
  };

  // `options.messages` come before all turns, and are never dropped.
  Dialogue(Engine& engine, SessionOptions options, Post post);

  // Call it once, first.
  absl::Status Open();

  // Finds out whether the engine would answer a first turn with these options, so that no spoken
  // turn is lost to a fault in them. One check at a time.
  void Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done);

  // For the answers that have yet to begin.
  void SetDecodeOptions(DecodeOptions options);

  // The user's turn so far. At most one call works on it; the words that come meanwhile replace
  // one another. Not during an answer.
  void Expect(std::string text);

  // If the answer fails before any text, the turn is forgotten.
  void Answer(std::string text, Listener listener);

  // Ends the answer, or the work ahead, at once. The listener hears no more, and the history keeps
  // what it has heard. If that is nothing, the turn is forgotten.
  void Stop();

  // The exchanges so far, dropped ones included.
  int turns() const { return turns_; }

 private:
  struct Exchange {
    std::string question;
    std::string answer;
    int tokens = 0;
  };

  void WorkAhead();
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
  const SessionOptions options_;
  const Post post_;
  DecodeOptions decode_;
  int fixed_tokens_ = 0;  // of options_.messages

  std::unique_ptr<Session> session_;
  std::unique_ptr<Session> trial_;  // for Check
  std::deque<Exchange> history_;
  int turns_ = 0;

  // Of the user's turn.
  std::string text_;
  bool prefilled_ = false;
  std::string said_;
  Listener listener_;

  bool working_ = false;
  uint64_t serial_ = 0;  // of the work
  Call rewind_;
  Call call_;
};

}  // namespace parley::voice
