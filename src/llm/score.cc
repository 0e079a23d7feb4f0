#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "llm/operations.h"
#include "llm/prompt.h"
#include "llm/sampler.h"

namespace parley::llm {
namespace {

// Enough to fill a batch. Each job holds a copy of the context.
constexpr size_t kTargetsAtOnce = 32;
// Tokenizing this much takes a few milliseconds, after which more urgent work gets its turn.
constexpr size_t kBytesPerTask = 8 << 10;

class ScoreCall : public std::enable_shared_from_this<ScoreCall> {
 public:
  ScoreCall(Scope scope, std::vector<Content> contents, Reply<Scores> reply)
      : scope_(std::move(scope)), contents_(std::move(contents)), reply_(std::move(reply)) {}

  void Start(Content prompt) {
    if (contents_.empty() || contents_.size() > Session::kMaxTargets) {
      return std::move(reply_)(
          Invalid("there are ", contents_.size(), " targets; give 1 to ", Session::kMaxTargets));
    }
    const auto begin = [self = shared_from_this()](const absl::StatusOr<Conversation>& context) {
      self->Begin(context);
    };
    if (!IsEmpty(prompt)) return PreparePrompt(scope_, std::move(prompt), begin);
    // Plain text can be continued anywhere, but a chat only by an answer.
    if (!scope_->config->chat && scope_->history.step() > 0) return PrepareContext(scope_, begin);
    PreparePrompt(scope_, std::nullopt, begin);
  }

 private:
  void Begin(const absl::StatusOr<Conversation>& context) {
    if (!context.ok()) return std::move(reply_)(context.status());
    context_ = context->tokens();
    scores_.usage.prompt_tokens = scores_.usage.cached_tokens = static_cast<int>(context_.size());
    scores_.targets.resize(contents_.size());
    Continue();
  }

  // Tokenizes some more targets, and submits the first jobs once it has them all.
  void Continue() {
    if (scope_->control->cancelled()) return std::move(reply_)(absl::CancelledError());
    for (const size_t end = bytes_ + kBytesPerTask; targets_.size() < contents_.size();) {
      if (bytes_ >= end) return scope_->Post([self = shared_from_this()] { self->Continue(); });
      if (absl::Status status = AddTarget(contents_[targets_.size()]); !status.ok()) {
        return std::move(reply_)(status);
      }
    }
    const size_t first = std::min(kTargetsAtOnce, targets_.size());
    next_ = first;
    running_ = first;
    for (size_t i = 0; i < first; ++i) Submit(i);
  }

  absl::Status AddTarget(const Content& content) {
    const SessionConfig& config = *scope_->config;
    const std::string name = absl::StrCat("target ", targets_.size());
    if (std::ranges::any_of(content.parts, IsMedia)) {
      return absl::InvalidArgumentError(name + " has an image or a clip; put that in the prompt");
    }
    PARLEY_RETURN_IF_ERROR(CheckContent(config, content, bytes_));
    PARLEY_ASSIGN_OR_RETURN(auto tokens, EncodeContent(config, content, /*at_start=*/false));
    if (tokens.empty()) return absl::InvalidArgumentError(name + " is empty; give it some text");
    PARLEY_RETURN_IF_ERROR(
        CheckRoom(config, context_.size() + tokens.size(), "with what comes before it, " + name));
    scores_.usage.output_tokens += static_cast<int>(tokens.size());
    targets_.push_back(std::move(tokens));
    return absl::OkStatus();
  }

  void Submit(size_t index) {
    const std::vector<TokenId>& target = targets_[index];
    Job job = scope_->NewJob(context_);
    job.tokens.insert(job.tokens.end(), target.begin(), target.end() - 1);
    job.outputs = static_cast<int>(target.size());
    job.on_logits = [&target, &score = scores_.targets[index]](int i, std::span<float> logits) {
      score.tokens.push_back(LogProbabilities(logits).Of(target[i]));
      score.log_probability += score.tokens.back().log_probability;
    };
    job.done = [self = shared_from_this(), size = static_cast<int>(job.tokens.size())](
                   const absl::StatusOr<JobReport>& report) { self->OnDone(size, report); };
    scope_->model().runtime->Submit(std::move(job));
  }

  void OnDone(int size, const absl::StatusOr<JobReport>& report) {
    if (report.ok()) {
      int& cached = scores_.usage.cached_tokens;
      cached = std::clamp(size - report->computed_tokens, 0, cached);
    } else {
      status_.Update(report.status());
      scope_->control->Halt();
    }
    if (status_.ok() && next_ < targets_.size()) return Submit(next_++);
    if (--running_ > 0) return;
    CompleteUsage(*scope_, CallScope::Now(), scores_.usage);
    Usage& usage = scores_.usage;
    usage.prefill_rate = PerSecond(usage.prompt_tokens - usage.cached_tokens + usage.output_tokens,
                                   usage.prefill_time - usage.encoder_time);
    scope_->Post([self = shared_from_this()] {
      if (!self->status_.ok()) return std::move(self->reply_)(self->status_);
      std::move(self->reply_)(std::move(self->scores_));
    });
  }

  const Scope scope_;
  const std::vector<Content> contents_;
  Reply<Scores> reply_;
  size_t bytes_ = 0;  // the size of the targets that are tokenized so far
  std::vector<TokenId> context_;
  std::vector<std::vector<TokenId>> targets_;
  // Once the first job is submitted, only the runtime's callbacks use these, one at a time.
  Scores scores_;
  absl::Status status_;
  size_t next_ = 0;
  size_t running_ = 0;
};

}  // namespace

void RunScore(const Scope& scope, Content prompt, std::vector<Content> targets,
              Reply<Scores> reply) {
  std::make_shared<ScoreCall>(scope, std::move(targets), std::move(reply))
      ->Start(std::move(prompt));
}

}  // namespace parley::llm
