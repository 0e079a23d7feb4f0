// Sessions on a ManualExecutor, with the real tokenizer and a runtime whose logits a test decides.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "llm/model.h"
#include "support/manual_executor.h"
#include "support/status.h"

namespace parley::test {

using Tokens = std::vector<TokenId>;
using Code = absl::StatusCode;

inline std::string ModelFolder() {
  const char* folder = std::getenv("PARLEY_TEST_LLM");
  if (folder == nullptr) throw std::runtime_error("PARLEY_TEST_LLM is not set; use ./dev test");
  return folder;
}

inline const std::shared_ptr<const text::Tokenizer>& SharedTokenizer() {
  static const auto tokenizer = Must(text::Tokenizer::Load(ModelFolder()));
  return tokenizer;
}

inline Tokens Encode(std::string_view text) { return Must(SharedTokenizer()->Encode(text, false)); }
inline std::string Spell(const Tokens& tokens) { return SharedTokenizer()->Decode(tokens); }

inline TokenId TokenOf(std::string_view bytes) {
  for (TokenId id = 0; id < SharedTokenizer()->size(); ++id) {
    if (SharedTokenizer()->Bytes(id) == bytes) return id;
  }
  throw std::runtime_error("no token spells " + std::string(bytes));
}

// Each slice of a job is one task. It caches nothing.
class FakeRuntime final : public llm::Runtime {
 public:
  static constexpr size_t kSlice = 64;
  // Gets logits of -100, and the tokens before them.
  using Brain = std::function<void(std::span<const TokenId>, std::span<float>)>;

  FakeRuntime(Executor& executor, size_t weight_bytes)
      : executor_(executor),
        info_{.vocabulary_size = SharedTokenizer()->size() + 7,
              .context_length = 1000,
              .weight_bytes = weight_bytes} {}

  const llm::RuntimeInfo& info() const override { return info_; }
  void Submit(llm::Job job) override {
    jobs.push_back(job.tokens);
    owners.push_back(job.owner);
    Continue(std::move(job), 0);
  }

  Brain brain;
  absl::Status failure;
  std::vector<Tokens> jobs;
  std::vector<std::string> owners;
  int slices = 0;

 private:
  void Continue(llm::Job job, size_t from) {
    executor_.Post(WorkClass::kInteractive, [this, job = std::move(job), from]() mutable {
      if (*job.cancelled) return std::move(job.done)(absl::CancelledError());
      if (!failure.ok()) return std::move(job.done)(failure);
      ++slices;
      if (from + kSlice < job.tokens.size()) return Continue(std::move(job), from + kSlice);
      for (int i = 0; i < job.outputs; ++i) {
        std::vector<float> logits(info_.vocabulary_size, -100);
        brain(std::span(job.tokens).first(job.tokens.size() - job.outputs + 1 + i), logits);
        job.on_logits(i, logits);
      }
      std::move(job.done)(llm::JobReport{static_cast<int>(job.tokens.size())});
    });
  }

  Executor& executor_;
  llm::RuntimeInfo info_;
};

// The result of an async call, which must come once.
template <typename T>
struct Outcome {
  Session::Done<T> Sink() {
    return [this](absl::StatusOr<T> given) {
      EXPECT_FALSE(result.has_value());
      result = std::move(given);
    };
  }
  absl::StatusOr<T>& operator*() { return result.value(); }

  std::optional<absl::StatusOr<T>> result;
};

// The blocking forms, for an executor that runs on the test's thread.
class Driver {
 public:
  absl::StatusOr<Usage> Prefill(Session& session, Content content) {
    return Run<Usage>(session, &Session::PrefillAsync, std::move(content));
  }
  absl::StatusOr<Answer> Decode(Session& session, DecodeOptions options = {},
                                Session::OnPiece on_piece = nullptr) {
    return Run<Answer>(session, &Session::DecodeAsync, std::move(options), std::move(on_piece));
  }
  absl::StatusOr<Answer> Generate(Session& session, Content content, DecodeOptions options = {},
                                  Session::OnPiece on_piece = nullptr) {
    return Run<Answer>(session, &Session::GenerateAsync, std::move(content), std::move(options),
                       std::move(on_piece));
  }
  absl::StatusOr<Scores> Score(Session& session, Content prompt, std::vector<Content> targets) {
    return Run<Scores>(session, &Session::ScoreAsync, std::move(prompt), std::move(targets));
  }
  absl::StatusOr<Usage> Select(Session& session, int index) {
    return Run<Usage>(session, &Session::SelectCandidateAsync, index);
  }
  absl::StatusOr<Usage> Checkpoint(Session& session, std::string label) {
    return Run<Usage>(session, &Session::CheckpointAsync, std::move(label));
  }
  absl::StatusOr<Usage> Rewind(Session& session, std::string label) {
    return Run<Usage>(session, &Session::RewindAsync, std::move(label));
  }
  std::unique_ptr<Session> Clone(Session& session) {
    return Must(Run<std::unique_ptr<Session>>(session, &Session::CloneAsync));
  }
  SessionState State(Session& session) {
    return Must(Run<SessionState>(session, &Session::GetStateAsync));
  }

  ManualExecutor executor;

 private:
  template <typename T, typename Method, typename... Arguments>
  absl::StatusOr<T> Run(Session& session, Method method, Arguments... arguments) {
    Outcome<T> outcome;
    (session.*method)(std::move(arguments)..., outcome.Sink());
    executor.RunAll();
    return std::move(*outcome);
  }
};

class FakeModel : public testing::Test, public Driver {
 protected:
  FakeModel() { Say(Encode("Hello there")); }
  ~FakeModel() override { executor.RunAll(); }

  // An empty template is the model's own.
  void Load(std::string_view chat_template = {}, std::shared_ptr<llm::Runtime> draft = nullptr) {
    engine = llm::MakeEngine(
        {.runtime = runtime,
         .draft = std::move(draft),
         .tokenizer = SharedTokenizer(),
         .chat_template = chat_template.empty()
                              ? text::ChatTemplate::Load(SharedTokenizer())
                              : text::ChatTemplate::Compile(SharedTokenizer(), chat_template),
         .executor = &executor});
  }
  std::unique_ptr<Session> Open(SessionOptions options = {}) {
    if (!engine) Load();
    return Must(engine->OpenSession(std::move(options)));
  }

  // After a line break, the model says these tokens and ends.
  void Say(Tokens script) {
    script.push_back(SharedTokenizer()->end_ids()[0]);
    runtime->brain = [script](std::span<const TokenId> tokens, std::span<float> logits) {
      static const TokenId line_break = TokenOf("\n");
      const size_t said = std::find(tokens.rbegin(), tokens.rend(), line_break) - tokens.rbegin();
      logits[script[std::min(said, script.size() - 1)]] = 0;
    };
  }

  const std::shared_ptr<FakeRuntime> runtime = std::make_shared<FakeRuntime>(executor, 1000);
  std::unique_ptr<Engine> engine;
};

}  // namespace parley::test
