#include "voice/chat_session.h"

#include <utility>

#include "base/status_macros.h"

namespace parley::voice {
namespace {

constexpr const char* kTurnStart = "turn";
// About what a chat template puts around one message.
constexpr int kTemplateTokens = 6;

}  // namespace

template <typename Result, typename Act>
auto ChatSession::IfCurrent(Act act) {
  return [this, post = post_, serial = serial_, act](Result result) {
    post([this, serial, act, result = std::move(result)] {
      if (serial == serial_) act(result);
    });
  };
}

// Also replaces a session that holds more or less than the history does.
absl::Status ChatSession::Open() {
  SessionOptions options = options_.session;
  for (const Exchange& exchange : history_) {
    options.messages.push_back({"user", exchange.question});
    options.messages.push_back({"assistant", exchange.answer});
  }
  PARLEY_ASSIGN_OR_RETURN(session_, engine_.OpenSession(std::move(options)));
  session_->CheckpointAsync(kTurnStart, nullptr);
  return absl::OkStatus();
}

void ChatSession::Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done) {
  auto opened = engine_.OpenSession(options_.session);
  if (!opened.ok()) return done(opened.status());
  trial_ = *std::move(opened);
  auto report = [post = post_,
                 done = std::move(done)](const absl::StatusOr<parley::Answer>& answer) mutable {
    post([done = std::move(done), status = answer.status()]() mutable { done(status); });
  };
  // An interrupted answer still goes through all checks, but computes nothing.
  trial_->GenerateAsync("Hello", std::move(options), nullptr, std::move(report)).Interrupt();
}

void ChatSession::Prefill(std::string text) {
  if (text == text_) return;
  text_ = std::move(text);
  prefilled_ = false;
  PrefillLatest();
}

// A failure here is not reported, since the answer will meet it again.
void ChatSession::PrefillLatest() {
  if (working_ || text_.empty() || std::exchange(prefilled_, true)) return;
  BeginWork();
  const auto next = IfCurrent<absl::StatusOr<Usage>>([this](const auto&) {
    working_ = false;
    PrefillLatest();
  });
  call_ = session_->PrefillAsync(
      text_, [next, report = options_.on_prefill](const absl::StatusOr<Usage>& usage) {
        if (report && usage.ok()) report(*usage);
        next(usage);
      });
}

void ChatSession::Answer(std::string text, Listener listener) {
  text_ = std::move(text);
  listener_ = std::move(listener);
  Generate();
}

void ChatSession::Generate() {
  BeginWork();
  Session::OnPiece on_piece = IfCurrent<Candidate>([this](const Candidate& piece) {
    answer_text_ += piece.text;
    if (!piece.text.empty()) listener_.on_text(piece.text);
  });
  Session::Done<parley::Answer> done = IfCurrent<absl::StatusOr<parley::Answer>>(
      [this](const auto& answer) { OnAnswerEnd(answer); });
  if (options_.on_generate) options_.on_generate(on_piece, done);
  call_ = session_->GenerateAsync(text_, options_.decode, std::move(on_piece), std::move(done));
}

void ChatSession::OnAnswerEnd(const absl::StatusOr<parley::Answer>& answer) {
  // A turn that could not fit even by itself costs no history.
  if (absl::IsOutOfRange(answer.status()) && !history_.empty() &&
      fixed_tokens_ + CountTokens(text_) + kTemplateTokens < engine_.info().context_length) {
    DropOldestDownTo(HistoryTokens() / 2);
    if (Open().ok()) return Generate();
  }
  const auto on_end = std::move(listener_.on_end);
  if (!answer.ok()) {
    Stop();
    return on_end(answer.status());
  }
  working_ = false;
  KeepExchange(/*session_has_it=*/true);
  ForgetTurn();
  on_end(AnswerEnd{.reason = answer->candidates.front().finish_reason,
                   .usage = answer->usage,
                   .dropped_turns = turns_ - static_cast<int>(history_.size())});
}

void ChatSession::Stop() {
  CancelWork();
  if (!answer_text_.empty()) KeepExchange(/*session_has_it=*/false);
  ForgetTurn();
}

void ChatSession::BeginWork() {
  CancelWork();
  working_ = true;
  rewind_ = session_->RewindAsync(kTurnStart, nullptr);
}

// The rewind is cancelled too, so that calls never pile up behind a slow one.
void ChatSession::CancelWork() {
  ++serial_;
  if (!std::exchange(working_, false)) return;
  call_.Cancel();
  rewind_.Cancel();
}

void ChatSession::ForgetTurn() {
  text_.clear();
  answer_text_.clear();
  listener_ = {};
}

// Many turns are dropped at once, since all that stay must then be computed again.
void ChatSession::KeepExchange(bool session_has_it) {
  history_.push_back({text_, answer_text_, CountTokens(text_) + CountTokens(answer_text_)});
  if (turns_++ == 0) {
    for (const Message& message : options_.session.messages) {
      for (const Part& part : message.content.parts) fixed_tokens_ += CountTokens(part.bytes);
    }
  }
  const int room = engine_.info().context_length - fixed_tokens_;
  const bool full = HistoryTokens() > room / 4 * 3;
  if (full) DropOldestDownTo(room / 2);
  if (session_has_it && !full) {
    session_->CheckpointAsync(kTurnStart, nullptr);
  } else {
    // If this fails, the old session goes on without the exchange.
    Open().IgnoreError();
  }
}

void ChatSession::DropOldestDownTo(int tokens) {
  for (int held = HistoryTokens(); !history_.empty() && held > tokens; history_.pop_front()) {
    held -= history_.front().tokens;
  }
}

int ChatSession::HistoryTokens() const {
  int tokens = 0;
  for (const Exchange& exchange : history_) tokens += exchange.tokens;
  return tokens;
}

int ChatSession::CountTokens(std::string_view text) const {
  const auto tokens = engine_.Tokenize(text);
  return kTemplateTokens + static_cast<int>(tokens.ok() ? tokens->size() : text.size());
}

}  // namespace parley::voice
