#include "voice/lookahead.h"

#include <utility>

namespace parley::voice {
namespace {

// Below this probability of a sentence's end, more words are likely to follow.
constexpr double kUnfinished = 0.02;

}  // namespace

Lookahead::Lookahead(const History& history, const Settings& settings, Clock& clock,
                     const Post& post)
    : history_(history), settings_(settings), clock_(clock), post_(post) {}

std::vector<Item> Lookahead::PromptWith(std::string text) const {
  std::vector<Item> prompt = history_.Prompt();
  prompt.push_back({.role = "user", .content = std::move(text)});
  return prompt;
}

void Lookahead::Prefill(const std::string& text) {
  text_ = text;
  prepared_ = false;
  verdict_ = nullptr;
  reply_ = nullptr;
  PrefillLatest();
}

// A failure here is not reported, since the answer will meet it again.
void Lookahead::PrefillLatest() {
  if (prefill_ != nullptr || text_.empty() || std::exchange(prefilled_, text_) == text_) return;
  prefill_ = std::make_shared<std::unique_ptr<Session>>();
  const auto next = [this](const absl::StatusOr<Usage>&) {
    prefill_ = nullptr;
    PrefillLatest();
  };
  Responder::Work work =
      settings_.responder->Prefill(PromptWith(text_), Posting(WhileAlive(post_, prefill_), next));
  if (work.ok()) {
    *prefill_ = *std::move(work);
  } else {
    prefill_ = nullptr;
  }
}

void Lookahead::Prepare(const std::string& text) {
  if (prepared_ && text == text_) return;
  text_ = text;
  prepared_ = true;
  prefill_ = nullptr;
  prefilled_.clear();
  Judge();
  if (settings_.rules.answers) reply_ = Reply::Start(settings_, PromptWith(text), clock_, post_);
}

void Lookahead::Judge() {
  verdict_ = std::make_shared<Verdict>();
  Verdict& verdict = *verdict_;
  if (!settings_.rules.patient || text_.ends_with('?')) {
    verdict.finished = true;
    return;
  }
  // A recognizer that writes punctuation closes any words with a full stop.
  const std::string words = text_.substr(0, text_.find_last_not_of(".,!") + 1);
  const auto take = [&verdict](const absl::StatusOr<double>& probability) {
    verdict.finished = probability.value_or(1) >= kUnfinished;
    if (verdict.on_known) std::exchange(verdict.on_known, nullptr)();
  };
  Responder::Work work =
      settings_.responder->ScoreEnd(PromptWith(words), Posting(WhileAlive(post_, verdict_), take));
  if (!work.ok()) return take(work.status());
  verdict.work = *std::move(work);
}

std::optional<bool> Lookahead::SeemsFinished(std::function<void()> on_known) {
  if (!verdict_->finished) verdict_->on_known = std::move(on_known);
  return verdict_->finished;
}

std::shared_ptr<Reply> Lookahead::Take(const std::string& text) {
  return text == text_ ? std::exchange(reply_, nullptr) : nullptr;
}

}  // namespace parley::voice
