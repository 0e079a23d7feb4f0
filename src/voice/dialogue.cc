#include "voice/dialogue.h"

#include <utility>

#include "base/status_macros.h"

namespace parley::voice {
namespace {

constexpr const char* kTurnStart = "turn";
// About what a chat template puts around one message.
constexpr int kTemplateTokens = 6;

}  // namespace

template <typename Result, typename Act>
auto Dialogue::IfCurrent(Act act) {
  return [this, post = post_, serial = serial_, act](Result result) {
    post([this, serial, act, result = std::move(result)] {
      if (serial == serial_) act(result);
    });
  };
}

Dialogue::Dialogue(Engine& engine, SessionOptions options, Post post)
    : engine_(engine), options_(std::move(options)), post_(std::move(post)) {}

// Also replaces a session that holds more or less than the history does.
absl::Status Dialogue::Open() {
  SessionOptions options = options_;
  for (const Exchange& exchange : history_) {
    options.messages.push_back({"user", exchange.question});
    options.messages.push_back({"assistant", exchange.answer});
  }
  PARLEY_ASSIGN_OR_RETURN(session_, engine_.OpenSession(std::move(options)));
  session_->CheckpointAsync(kTurnStart, nullptr);
  return absl::OkStatus();
}

void Dialogue::Check(DecodeOptions options, absl::AnyInvocable<void(absl::Status)> done) {
  auto opened = engine_.OpenSession(options_);
  if (!opened.ok()) return done(opened.status());
  trial_ = *std::move(opened);
  auto report = [post = post_,
                 done = std::move(done)](const absl::StatusOr<parley::Answer>& answer) mutable {
    post([done = std::move(done), status = answer.status()]() mutable { done(status); });
  };
  // An interrupted answer still goes through all checks, but computes nothing.
  trial_->GenerateAsync("Hello", std::move(options), nullptr, std::move(report)).Interrupt();
}

void Dialogue::SetDecodeOptions(DecodeOptions options) { decode_ = std::move(options); }

void Dialogue::Expect(std::string text) {
  if (text == text_) return;
  text_ = std::move(text);
  prefilled_ = false;
  WorkAhead();
}

// A failure here is not reported, since the answer will meet it again.
void Dialogue::WorkAhead() {
  if (working_ || text_.empty() || std::exchange(prefilled_, true)) return;
  BeginWork();
  call_ = session_->PrefillAsync(text_, IfCurrent<absl::StatusOr<Usage>>([this](const auto&) {
                                   working_ = false;
                                   WorkAhead();
                                 }));
}

void Dialogue::Answer(std::string text, Listener listener) {
  text_ = std::move(text);
  listener_ = std::move(listener);
  Generate();
}

void Dialogue::Generate() {
  BeginWork();
  const auto on_piece = [this](const Candidate& piece) {
    said_ += piece.text;
    if (!piece.text.empty()) listener_.on_text(piece.text);
  };
  const auto on_end = [this](const absl::StatusOr<parley::Answer>& answer) { OnAnswerEnd(answer); };
  call_ = session_->GenerateAsync(text_, decode_, IfCurrent<Candidate>(on_piece),
                                  IfCurrent<absl::StatusOr<parley::Answer>>(on_end));
}

void Dialogue::OnAnswerEnd(const absl::StatusOr<parley::Answer>& answer) {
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

void Dialogue::Stop() {
  CancelWork();
  if (!said_.empty()) KeepExchange(/*session_has_it=*/false);
  ForgetTurn();
}

void Dialogue::BeginWork() {
  CancelWork();
  working_ = true;
  rewind_ = session_->RewindAsync(kTurnStart, nullptr);
}

// The rewind goes too, so that calls never pile up behind a slow one.
void Dialogue::CancelWork() {
  ++serial_;
  if (!std::exchange(working_, false)) return;
  call_.Cancel();
  rewind_.Cancel();
}

void Dialogue::ForgetTurn() {
  text_.clear();
  said_.clear();
  listener_ = {};
}

// Many turns are dropped at once, since all that stay must then be computed again.
void Dialogue::KeepExchange(bool session_has_it) {
  history_.push_back({text_, said_, CountTokens(text_) + CountTokens(said_)});
  if (turns_++ == 0) {
    for (const Message& message : options_.messages) {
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

void Dialogue::DropOldestDownTo(int tokens) {
  for (int held = HistoryTokens(); !history_.empty() && held > tokens; history_.pop_front()) {
    held -= history_.front().tokens;
  }
}

int Dialogue::HistoryTokens() const {
  int tokens = 0;
  for (const Exchange& exchange : history_) tokens += exchange.tokens;
  return tokens;
}

int Dialogue::CountTokens(std::string_view text) const {
  const auto tokens = engine_.Tokenize(text);
  return kTemplateTokens + static_cast<int>(tokens.ok() ? tokens->size() : text.size());
}

}  // namespace parley::voice
