// Batching, sharing and eviction must never change a logit.
#include <algorithm>
#include <future>
#include <list>
#include <optional>

#include "base/memory_budget.h"
#include "base/worker_pool.h"
#include "llm/runtime/runtime.h"
#include "support/manual_executor.h"
#include "support/random.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::llm {
namespace {

using absl::StatusCode;
using test::Fails;
using test::Must;
using Tokens = std::vector<TokenId>;

constexpr int kPage = 16;

struct Outcome {
  int computed() const { return report->value().computed_tokens; }

  std::vector<float> logits;
  std::optional<absl::StatusOr<JobReport>> report;
};

Job Recording(Job job, Outcome& outcome) {
  job.on_logits = [&outcome](int index, std::span<float> logits) {
    EXPECT_EQ(outcome.logits.size(), index * logits.size());
    outcome.logits.insert(outcome.logits.end(), logits.begin(), logits.end());
  };
  job.done = [&outcome, then = std::move(job.done)](absl::StatusOr<JobReport> report) mutable {
    EXPECT_FALSE(outcome.report.has_value());
    outcome.report = report;
    if (then) std::move(then)(std::move(report));
  };
  return job;
}

Tokens RandomTokens(test::Random& random, int count, int kinds = 30) {
  Tokens tokens(count);
  for (TokenId& token : tokens) token = random.Int(0, kinds - 1);
  return tokens;
}

Tokens operator+(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// A tiny model with sliding and full layers.
struct Rig {
  explicit Rig(int pages = 1000, Precision precision = Precision::kInt8, Executor* pool = nullptr) {
    folder.Write("config.json", Config());
    std::filesystem::copy("tests/llm/references/gemma3-text/model.safetensors", folder.path());
    EngineOptions options{.precision = precision, .cache_dir = folder.path()};
    const auto load = [&] {
      return Must(LoadRuntime(folder.path(), options, pool ? *pool : executor));
    };
    options.cache_bytes = load()->info().cache_bytes_per_token * kPage * pages;
    options.on_step = [this](const StepReport& step) { steps.push_back(step); };
    runtime = load();
  }

  // With a context that is long enough for several steps.
  static std::string Config() {
    std::ifstream file("tests/llm/references/gemma3-text/config.json");
    std::string text(std::istreambuf_iterator<char>(file), {});
    return text.insert(text.rfind('}'), R"(, "max_position_embeddings": 1000)");
  }

  Outcome& Submit(Job job) {
    runtime->Submit(Recording(std::move(job), outcomes.emplace_back()));
    return outcomes.back();
  }
  Outcome& Run(Job job) {
    Outcome& outcome = Submit(std::move(job));
    executor.RunAll();
    return outcome;
  }
  // An owner of its own has nothing cached.
  std::vector<float> FromScratch(const Tokens& tokens, int outputs) {
    return Run({.owner = std::to_string(outcomes.size()), .tokens = tokens, .outputs = outputs})
        .logits;
  }

  test::TempDir folder;
  test::ManualExecutor executor;
  test::Random random{1};
  std::vector<StepReport> steps;
  std::list<Outcome> outcomes;
  std::shared_ptr<Runtime> runtime;
};

TEST(Scheduling, ComputesOnlyWhatIsNew) {
  Rig rig;
  const Tokens start = RandomTokens(rig.random, 40);
  EXPECT_EQ(rig.Run({.tokens = start + Tokens{1, 2}}).computed(), 42);
  EXPECT_EQ(rig.Run({.tokens = start + Tokens{1, 2, 3}, .outputs = 1}).computed(), 1);
  EXPECT_EQ(rig.Run({.tokens = start + Tokens{4}, .outputs = 1}).computed(), 1);
  EXPECT_EQ(rig.Run({.tokens = start + Tokens{1, 2, 3}, .outputs = 3}).computed(), 0);
  EXPECT_EQ(rig.Run({.owner = "other", .tokens = start}).computed(), 40);
}

TEST(Scheduling, JobsThatArriveTogetherShareTheirPrefix) {
  Rig rig;
  const Tokens prefix = RandomTokens(rig.random, 250);
  for (TokenId id = 0; id < 8; ++id) rig.Submit({.tokens = prefix + Tokens(5, id), .outputs = 1});
  rig.executor.RunAll();
  int rows = 0;
  for (const StepReport& step : rig.steps) rows += step.tokens;
  EXPECT_EQ(rows, 250 + 8 * 5);
  const std::vector<float> last = rig.outcomes.back().logits;
  EXPECT_EQ(last, rig.FromScratch(prefix + Tokens(5, 7), 1));
}

TEST(Scheduling, WithNoMemoryToSpareTheCacheGrowsOnlyForOneJob) {
  Rig rig;
  MemoryBudget::Shared().SetLimit(1);
  for (int i = 0; i < 4; ++i) rig.Submit({.tokens = RandomTokens(rig.random, 90), .outputs = 1});
  const Tokens last = RandomTokens(rig.random, 100);
  const Outcome& outcome = rig.Submit({.tokens = last, .outputs = 1});
  rig.executor.RunAll();
  MemoryBudget::Shared().SetLimit(MemoryBudget::kNoLimit);
  for (const StepReport& step : rig.steps) EXPECT_LE(step.cached_tokens, 8 * kPage);
  for (const Outcome& each : rig.outcomes) EXPECT_TRUE(each.report && each.report->ok());
  EXPECT_EQ(outcome.logits, rig.FromScratch(last, 1));
  EXPECT_GE(rig.steps.back().cached_tokens, 200);
}

TEST(Scheduling, WrongGuessesLeaveNoPages) {
  Rig rig;
  Tokens tokens = {1};
  for (int step = 0; step < 8; ++step) {
    rig.Run({.tokens = tokens + Tokens{9, 9, 9}, .outputs = 4, .tentative = 3});
    tokens.push_back(1);
  }
  EXPECT_EQ(rig.steps.back().cached_tokens, 8 + 3);
}

TEST(Scheduling, AShortJobOvertakesALongOneWhichStopsWhenCancelled) {
  Rig rig;
  const auto cancelled = std::make_shared<std::atomic<bool>>();
  const Outcome& slow =
      rig.Submit({.tokens = RandomTokens(rig.random, 900), .cancelled = cancelled});
  const Outcome& quick = rig.Submit({.owner = "other", .tokens = {1}, .outputs = 1});
  while (!quick.report) rig.executor.RunOne();
  EXPECT_EQ(rig.steps.size(), 1);
  rig.executor.RunOne();
  *cancelled = true;
  rig.executor.RunAll();
  EXPECT_EQ(rig.steps.size(), 2);
  EXPECT_EQ(slow.report->status().code(), StatusCode::kCancelled);
}

TEST(Scheduling, LiveAudioRunsBetweenLayers) {
  Rig rig;
  rig.Submit({.tokens = {1, 2, 3}, .outputs = 1});
  rig.executor.RunOne();
  std::optional<size_t> steps_before;
  rig.executor.Post(WorkClass::kLiveAudio, [&] { steps_before = rig.steps.size(); });
  rig.executor.RunAll();
  EXPECT_EQ(steps_before, 0);
  EXPECT_EQ(rig.steps.size(), 1);
}

// Submits a job for each length up to `end`, each once the one before is done.
void Decode(Rig& rig, const Tokens& tokens, size_t end, uint64_t ticket, int rank = 0) {
  rig.Submit({.tokens = tokens,
              .outputs = 1,
              .ticket = ticket,
              .rank = rank,
              .done = [=, &rig](const absl::StatusOr<JobReport>&) {
                if (tokens.size() < end) Decode(rig, tokens + Tokens{tokens[0]}, end, ticket, rank);
              }});
}

TEST(Scheduling, AnswersThatOverflowTheCacheTogetherTakeTurns) {
  for (const bool one_call : {false, true}) {
    Rig rig(6);
    Decode(rig, {2}, 80, one_call ? 1 : 2, 1);
    Decode(rig, {1}, 80, 1);
    rig.executor.RunAll();
    ASSERT_EQ(rig.outcomes.size(), 2 * 80);
    int computed = 0;
    int crowded = 0;
    for (const Outcome& outcome : rig.outcomes) {
      computed += outcome.computed();
      crowded += outcome.report->value().crowded ? 1 : 0;
    }
    EXPECT_LE(computed, 3 * 80);  // the later one is recomputed once, not at every step
    EXPECT_GT(crowded, 0);
  }
}

TEST(Scheduling, AJobOfManyOutputsGetsThemAmongManyDecoders) {
  Rig rig;
  for (int i = 0; i < 60; ++i) Decode(rig, {i % 30, i / 30}, 50, i);
  const Outcome& scored = rig.Submit({.tokens = Tokens(20, 3), .outputs = 20, .ticket = 99});
  while (!scored.report) rig.executor.RunOne();
  EXPECT_LT(rig.steps.size(), 10);
  rig.executor.RunAll();
}

TEST(Scheduling, RefusesWhatCannotRun) {
  Rig rig(3);
  EXPECT_EQ(rig.runtime->info().context_length, 32);
  EXPECT_THAT(*rig.Run({}).report, Fails(StatusCode::kInvalidArgument, "0 tokens"));
  EXPECT_THAT(*rig.Run({.tokens = Tokens(33)}).report,
              Fails(StatusCode::kInvalidArgument, "1 to 32"));
  EXPECT_THAT(*rig.Run({.tokens = {-1}}).report, Fails(StatusCode::kInvalidArgument, "id -1"));
  EXPECT_THAT(*rig.Run({.tokens = {rig.runtime->info().vocabulary_size}}).report,
              Fails(StatusCode::kInvalidArgument, "token id"));
  EXPECT_THAT(*rig.Run({.tokens = {1}, .outputs = 2}).report,
              Fails(StatusCode::kInvalidArgument, "outputs"));
}

// Few kinds of token make sequences share prefixes of every length.
void RunRandomJobs(unsigned seed, Precision precision) {
  test::Random random(seed);
  Rig rig(random.Int(3, 24), precision);
  Rig reference(1000, precision);
  struct Sent {
    Tokens tokens;
    int outputs;
    std::shared_ptr<std::atomic<bool>> cancelled;
    const Outcome* outcome;
  };
  std::vector<Sent> sent;
  for (int step = 0; step < 120; ++step) {
    Tokens tokens = sent.empty() ? Tokens() : sent[random.Int(0, step - 1)].tokens;
    if (random.Flip()) tokens.resize(random.Int(0, tokens.size()));
    tokens = tokens + RandomTokens(random, random.Int(tokens.empty(), random.Flip() ? 3 : 150), 2);
    const int length = std::min<int>(tokens.size(), rig.runtime->info().context_length);
    tokens.resize(length);
    const int outputs = random.Int(0, random.Flip() ? 1 : length);
    const auto cancelled = std::make_shared<std::atomic<bool>>();
    sent.push_back({tokens, outputs, cancelled,
                    &rig.Submit({.owner = random.Int(0, 5) == 0 ? "other" : "",
                                 .tokens = tokens,
                                 .outputs = outputs,
                                 .tentative = random.Int(0, std::min(length, 6)),
                                 .ticket = static_cast<uint64_t>(random.Int(0, 9)),
                                 .cancelled = cancelled})});
    if (random.Int(0, 7) == 0) *sent[random.Int(std::max(0, step - 3), step)].cancelled = true;
    for (int tasks = random.Int(0, 1) * random.Int(0, 30); tasks > 0; --tasks)
      rig.executor.RunOne();
  }
  rig.executor.RunAll();
  for (const Sent& job : sent) {
    ASSERT_TRUE(job.outcome->report.has_value());
    ASSERT_TRUE(job.outcome->report->ok() || *job.cancelled);
    if (!job.outcome->report->ok()) continue;
    ASSERT_TRUE(job.outcome->logits == reference.FromScratch(job.tokens, job.outputs));
  }
}

TEST(Scheduling, RandomJobsGetTheLogitsOfAFreshStart) {
  for (unsigned seed = 0; seed < 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RunRandomJobs(seed, std::array{Precision::kInt8, Precision::kInt4, Precision::kFp32}[seed % 3]);
  }
}

TEST(Scheduling, ATeamOfThreadsGivesTheSameLogits) {
  Rig alone;
  WorkerPool pool(3);
  Rig team(1000, Precision::kInt8, &pool);
  for (int round = 0; round < 10; ++round) {
    const Tokens tokens = RandomTokens(alone.random, 300);
    std::promise<void> done;
    const Outcome& outcome = team.Submit(
        {.tokens = tokens, .outputs = 100, .done = [&](const auto&) { done.set_value(); }});
    pool.Post(WorkClass::kFiles, [] {});  // which makes helpers leave and come back
    done.get_future().wait();
    ASSERT_TRUE(outcome.logits == alone.FromScratch(tokens, 100));
  }
}

}  // namespace
}  // namespace parley::llm
