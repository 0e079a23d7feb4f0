#include <memory>
#include <optional>
#include <utility>

#include "base/callbacks.h"
#include "base/errors.h"
#include "base/random_id.h"
#include "base/status_macros.h"
#include "chat/delta_buffer.h"
#include "chat/prepare_chat.h"
#include "parley/chat.h"

namespace parley {
namespace {

// Puts one answer together from its pieces.
class Answering {
 public:
  absl::Status Open(Engine& engine, Chat chat, DecodeOptions& options) {
    if (options.candidates != 1) return Invalid("a chat has one candidate; use a session for more");
    SessionOptions session{.turn_open = true};
    PARLEY_ASSIGN_OR_RETURN(syntax_, PrepareChat(engine.info(), std::move(chat), session, options));
    deltas_.emplace(1, syntax_);
    PARLEY_ASSIGN_OR_RETURN(session_, engine.OpenSession(std::move(session)));
    return absl::OkStatus();
  }

  Session& session() const { return *session_; }

  // Gives the piece without its calls.
  Candidate Add(const Candidate& piece) {
    deltas_->Add(piece);
    Delta delta = std::move(deltas_->Take().front());
    for (const CallPiece& call : delta.calls) {
      if (call.index == std::ssize(turn_.calls)) {
        turn_.calls.push_back({RandomId("call_"), call.name});
      }
      turn_.calls[call.index].arguments += call.arguments;
    }
    text_ += delta.piece.text;
    turn_.reasoning += delta.reasoning;
    delta.piece.reasoning = std::move(delta.reasoning);
    return std::move(delta.piece);
  }

  ChatAnswer Finish(const Answer& answer) {
    turn_.message.role = "assistant";
    if (!text_.empty()) turn_.message.content = std::move(text_);
    return {std::move(turn_), answer.candidates.front().finish_reason, answer.usage};
  }

 private:
  std::optional<CallSyntax> syntax_;
  std::optional<DeltaBuffer> deltas_;
  std::unique_ptr<Session> session_;
  ChatTurn turn_;
  std::string text_;
};

}  // namespace

Call AnswerChatAsync(Engine& engine, Chat chat, DecodeOptions options, Session::OnPiece on_piece,
                     Session::Done<ChatAnswer> done) {
  const auto answering = std::make_shared<Answering>();
  if (absl::Status status = answering->Open(engine, std::move(chat), options); !status.ok()) {
    std::move(done)(std::move(status));
    return {};
  }
  return answering->session().DecodeAsync(
      std::move(options),
      [answering, on_piece = std::move(on_piece)](const Candidate& piece) mutable {
        const Candidate rest = answering->Add(piece);
        const bool last = rest.finish_reason != FinishReason::kNone;
        if (on_piece && (last || !rest.text.empty() || !rest.reasoning.empty())) on_piece(rest);
      },
      [answering, done = std::move(done)](const absl::StatusOr<Answer>& answer) mutable {
        if (!answer.ok()) return std::move(done)(answer.status());
        std::move(done)(answering->Finish(*answer));
      });
}

absl::StatusOr<ChatAnswer> AnswerChat(Engine& engine, Chat chat, DecodeOptions options,
                                      Session::OnPiece on_piece) {
  PARLEY_RETURN_IF_ERROR(CheckMayWait());
  std::promise<absl::StatusOr<ChatAnswer>> promise;
  auto answer = promise.get_future();
  AnswerChatAsync(engine, std::move(chat), std::move(options), std::move(on_piece),
                  [promise = std::move(promise)](absl::StatusOr<ChatAnswer> given) mutable {
                    promise.set_value(std::move(given));
                  });
  return answer.get();
}

}  // namespace parley
