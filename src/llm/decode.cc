// Each candidate is a chain of jobs, in which one job's `done` submits the next.
//
// A job may end with guesses. The candidate's writer gets a position's logits only if every guess
// before it is what the writer wrote, so it sees exactly the logits that plain decoding would give.
#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>
#include <new>
#include <random>
#include <utility>

#include "base/blame.h"
#include "base/status_macros.h"
#include "llm/candidate_writer.h"
#include "llm/decode_options.h"
#include "llm/guesser.h"
#include "llm/operations.h"
#include "llm/question.h"
#include "transformer/logit_kernels.h"

namespace parley::llm {
namespace {

constexpr size_t kMaxForcedAtOnce = 64;
// With this many guesses from lookup, which are free, the draft model rests.
constexpr size_t kConfidentLookup = 4;
// Besides reading its weights for each guess, a draft model must catch up with the sequence.
constexpr float kDraftOverhead = 1.25F;

uint64_t RandomSeed() {
  thread_local std::mt19937_64 seeds{uint64_t{std::random_device()()} << 32 |
                                     std::random_device()()};
  return seeds();
}

// A candidate has one job at a time, so it needs no lock.
struct Chain {
  enum class Source { kForced, kLookup, kDraft };

  CandidateWriter writer;
  LookupGuesser lookup;
  DraftPacer pacer;
  bool draft_failed = false;
  // While it drafts, a candidate has no job to keep its pages, so it must not in a full cache.
  bool crowded = false;
  bool prefilled = false;
  absl::Status status;
  // Of the present job.
  size_t known = 0;
  std::vector<TokenId> guesses;
  Source source = Source::kLookup;
};

class Decoding : public std::enable_shared_from_this<Decoding> {
 public:
  Decoding(Scope scope, DecodeOptions options, Session::OnPiece on_piece, Reply<Answer> reply)
      : scope_(std::move(scope)),
        model_(scope_->model()),
        options_(std::move(options)),
        on_piece_(std::move(on_piece)),
        reply_(std::move(reply)) {}

  void Start(std::optional<Content> content) {
    if (absl::Status status = CheckDecodeOptions(model_, options_); !status.ok()) {
      return End(status);
    }
    PrepareQuestion(scope_, std::move(content),
                    [self = shared_from_this()](absl::StatusOr<Conversation> question) {
                      self->Begin(std::move(question));
                    });
  }

 private:
  void Begin(absl::StatusOr<Conversation> question) {
    if (absl::Status status = Prepare(std::move(question)); !status.ok()) return End(status);
    if (options_.score_context) return ScoreContext();
    StartCandidates();
  }

  void ScoreContext() {
    const std::vector<TokenId>& tokens = question_.tokens();
    usage_.cached_tokens = 0;
    context_.push_back({.chosen = {tokens.front(), NAN}});
    Job job = scope_->NewJob(tokens);
    job.outputs = static_cast<int>(tokens.size());
    job.on_logits = [this, &tokens](size_t index, std::span<float> logits) {
      if (index + 1 == tokens.size()) return;
      const LogProbabilities odds(logits);
      context_.push_back(
          {odds.Of(tokens[index + 1]), odds.Likeliest(options_.log_probabilities.value_or(0))});
    };
    job.done = [self = shared_from_this()](const absl::StatusOr<JobReport>& report) {
      if (!self->scope_->control->halted()) self->status_ = report.status();
      self->scope_->Post(
          [self] { self->status_.ok() ? self->StartCandidates() : self->End(self->status_); });
    };
    model_.runtime->Submit(std::move(job));
  }

  void StartCandidates() {
    const int count = running_ = options_.candidates;
    model_.running_candidates += count;
    for (int i = 0; i < count; ++i) {
      Chain& chain = chains_[i];
      if (chain.writer.room() == 0) chain.writer.Finish(FinishReason::kLength);
      chain.status = chain.writer.Begin();
      Continue(chain);
    }
  }

  absl::Status Prepare(absl::StatusOr<Conversation> question) {
    const Setting& setting = *scope_->setting;
    if (!question.ok()) return Blame("content", question.status());
    question_ = *std::move(question);
    auto guides = MakeGuides(model_, options_.constraint, options_.candidates);
    if (!guides.ok()) return Blame("constraint", guides.status());
    usage_.prompt_tokens = usage_.cached_tokens = static_cast<int>(question_.tokens().size());
    int most = setting.context_length - usage_.prompt_tokens;
    most = std::min(most, options_.max_tokens.value_or(most));
    if (setting.max_answer_tokens > 0) most = std::min(most, setting.max_answer_tokens);
    const uint64_t seed = options_.sampling.seed.value_or(RandomSeed());
    for (int i = 0; i < options_.candidates; ++i) {
      chains_.push_back({.writer = {model_, options_, i, seed, most, question_.tokens(),
                                    std::move((*guides)[i])}});
    }
    return absl::OkStatus();
  }

  // Streams what is new, and then takes the candidate's next step or ends it.
  void Continue(Chain& chain) {
    CallControl& control = *scope_->control;
    if (!chain.writer.finished() && !control.halted()) Stream(chain);
    if (chain.status.ok() && !chain.writer.finished() && !control.halted()) {
      try {
        return Step(chain);
      } catch (const std::bad_alloc&) {
        chain.status = absl::ResourceExhaustedError("out of memory; try again later");
      }
    }

    if (!chain.writer.finished()) chain.writer.Finish(FinishReason::kInterrupted);
    Stream(chain);
    --model_.running_candidates;
    std::unique_lock lock(mutex_);
    status_.Update(chain.status);
    if (!status_.ok()) control.Halt();
    if (--running_ > 0) return;
    ended_ = CallScope::Now();
    lock.unlock();
    scope_->Post([self = shared_from_this()] { self->End(self->Conclude()); });
  }

  void Stream(Chain& chain) {
    if (!on_piece_ || !chain.status.ok()) return;
    const Candidate piece = chain.writer.TakePiece();
    if (piece.text.empty() && !chain.writer.finished()) return;
    const std::scoped_lock lock(mutex_);
    if (!status_.ok() || scope_->control->cancelled()) return;
    status_ = chain.status = RunCallback("the streaming callback", [&] {
      on_piece_(piece);
      return absl::OkStatus();
    });
  }

  void Step(Chain& chain) {
    const CandidateWriter& writer = chain.writer;
    const int most = writer.room() - 1;
    const float row_cost = RowCost(model_.running_candidates);
    const Speculation mode = chain.prefilled ? options_.speculation : Speculation::kOff;
    chain.known = writer.sequence().size();
    chain.guesses.clear();
    chain.source = Chain::Source::kLookup;
    if (!writer.forced().empty()) {
      const auto count = std::min<ptrdiff_t>({std::ssize(writer.forced()), most, kMaxForcedAtOnce});
      chain.guesses.assign(writer.forced().begin(), writer.forced().begin() + count);
      chain.source = Chain::Source::kForced;
      return Verify(chain);
    }
    if (mode == Speculation::kAuto || mode == Speculation::kLookup) {
      chain.guesses = chain.lookup.Guess(writer.sequence(), most, row_cost);
    }
    if ((mode == Speculation::kAuto || mode == Speculation::kDraft) && model_.draft &&
        !chain.draft_failed && !chain.crowded && chain.guesses.size() < kConfidentLookup) {
      const float draft_cost = kDraftOverhead *
                               static_cast<float>(model_.draft->info().weight_bytes) /
                               static_cast<float>(model_.info.weight_bytes);
      int count = chain.pacer.Count(most, row_cost + draft_cost);
      if (mode == Speculation::kDraft) count = std::max(count, std::min(most, 1));
      if (count > 0) {
        chain.guesses.clear();
        chain.source = Chain::Source::kDraft;
        return Draft(chain, count);
      }
    }
    Verify(chain);
  }

  Job JobWithGuesses(const Chain& chain) const {
    std::vector<TokenId> tokens;
    tokens.reserve(chain.known + chain.guesses.size());
    tokens.assign(chain.writer.sequence().begin(), chain.writer.sequence().end());
    tokens.insert(tokens.end(), chain.guesses.begin(), chain.guesses.end());
    Job job = scope_->NewJob(std::move(tokens));
    job.rank = chain.writer.index();
    if (chain.source != Chain::Source::kForced) job.tentative = std::ssize(chain.guesses);
    return job;
  }

  // Has the draft model add its likeliest token, until there are `count` guesses.
  void Draft(Chain& chain, size_t count) {
    Job job = JobWithGuesses(chain);
    job.inserts = nullptr;  // it guesses from the placeholders
    job.outputs = 1;
    job.on_logits = [&chain, size = model_.sampled_tokens](int, std::span<float> logits) {
      logits = logits.first(std::min(size, logits.size()));
      chain.guesses.push_back(
          static_cast<TokenId>(transformer::IndexOf(logits, transformer::CleanAndMax(logits))));
    };
    job.done = [self = shared_from_this(), &chain, count](const absl::StatusOr<JobReport>& report) {
      // The answer goes on without a draft model whose context is too short.
      chain.draft_failed = !report.ok();
      if (report.ok() && chain.guesses.size() < count) return self->Draft(chain, count);
      self->Verify(chain);
    };
    model_.draft->Submit(std::move(job));
  }

  void Verify(Chain& chain) {
    Job job = JobWithGuesses(chain);
    job.outputs = static_cast<int>(chain.guesses.size()) + 1;
    const auto write = [this, &chain](int index, auto&& logits) {
      const auto written = std::span(chain.writer.sequence()).subspan(chain.known);
      if (chain.status.ok() && !chain.writer.finished() && !scope_->control->halted() &&
          std::ranges::equal(written, std::span(chain.guesses).first(index))) {
        chain.status = chain.writer.Write(logits);
      }
    };
    if (scope_->setting->samples_on_gpu) {
      job.on_device_logits = write;
    } else {
      job.on_logits = write;
    }
    job.done = [self = shared_from_this(), &chain](const absl::StatusOr<JobReport>& report) {
      if (report.ok()) {
        self->Count(chain, *report);
      } else if (!absl::IsCancelled(report.status()) || !self->scope_->control->halted()) {
        chain.status.Update(report.status());
      }
      self->Continue(chain);
    };
    model_.runtime->Submit(std::move(job));
  }

  void Count(Chain& chain, const JobReport& report) {
    chain.crowded = report.crowded;
    const auto written = std::span(chain.writer.sequence()).subspan(chain.known);
    const int guessed = static_cast<int>(chain.guesses.size());
    const auto accepted =
        static_cast<int>(std::ranges::mismatch(written, chain.guesses).in1 - written.begin());
    if (chain.source == Chain::Source::kDraft) chain.pacer.Learn(guessed, accepted);
    const std::scoped_lock lock(mutex_);
    if (chain.source != Chain::Source::kForced) {
      usage_.guessed_tokens += guessed;
      usage_.accepted_guesses += accepted;
    }
    if (std::exchange(chain.prefilled, true)) return;
    const int reused = static_cast<int>(chain.known) + guessed - report.computed_tokens;
    usage_.cached_tokens = std::clamp(reused, 0, usage_.cached_tokens);
    first_tokens_ += chain.writer.written();
    if (!prefilled_) prefilled_ = CallScope::Now();
  }

  absl::StatusOr<Answer> Conclude() {
    PARLEY_RETURN_IF_ERROR(status_);
    Answer answer{.usage = usage_, .context = std::move(context_)};
    Candidates candidates{.question = std::move(question_)};
    for (const Chain& chain : chains_) {
      answer.candidates.push_back(chain.writer.Whole());
      candidates.answers.push_back(chain.writer.Record());
      answer.usage.output_tokens += chain.writer.written();
    }
    scope_->history.now.candidates = std::make_shared<Candidates>(std::move(candidates));
    PARLEY_RETURN_IF_ERROR(UseCandidate(*scope_, 0));
    Usage& usage = answer.usage;
    CompleteUsage(*scope_, prefilled_.value_or(ended_), usage);
    if (!prefilled_) usage.cached_tokens = 0;
    usage.decode_time = ended_ - prefilled_.value_or(ended_);
    usage.decode_rate = PerSecond(usage.output_tokens - first_tokens_, usage.decode_time);
    return answer;
  }

  void End(absl::StatusOr<Answer> result) {
    // The caller's objects go first, since it may free what they use once the call has ended.
    chains_.clear();
    options_.constraint = {};
    on_piece_ = nullptr;
    std::exchange(reply_, nullptr)(std::move(result));
  }

  const Scope scope_;
  const Model& model_;
  DecodeOptions options_;
  Session::OnPiece on_piece_;
  Reply<Answer> reply_;
  Conversation question_;
  std::vector<TokenScores> context_;
  std::deque<Chain> chains_;

  std::mutex mutex_;  // guards the rest, and the calls of on_piece_
  absl::Status status_;
  int running_ = 0;
  Usage usage_;
  int first_tokens_ = 0;
  std::optional<CallScope::Time> prefilled_;
  CallScope::Time ended_;
};

}  // namespace

void RunDecode(const Scope& scope, std::optional<Content> content, DecodeOptions options,
               Session::OnPiece on_piece, Reply<Answer> reply) {
  std::make_shared<Decoding>(scope, std::move(options), std::move(on_piece), std::move(reply))
      ->Start(std::move(content));
}

}  // namespace parley::llm
