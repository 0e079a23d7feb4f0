// Sessions on the real runtime: with tiny random checkpoints, and with the real chat model.
#include <nlohmann/json.hpp>

#include "session/rig.h"
#include "support/random.h"
#include "support/temp_dir.h"

namespace parley::test {
namespace {

class TinyModel : public testing::TestWithParam<std::string>, public Driver {
 protected:
  static constexpr int kCacheTokens = 128;

  // A session, and the tokens that it should hold.
  struct Twin {
    std::unique_ptr<Session> session;
    Tokens tokens;
    std::optional<Tokens> checkpoint;
  };

  TinyModel() {
    const std::string folder = "tests/llm/references/" + GetParam();
    EngineOptions options{.cache_dir = cache_.path(), .cache_bytes = 1 << 22};
    roomy_ = Must(llm::LoadRuntime(folder, options, executor));
    options.cache_bytes = kCacheTokens * roomy_->info().cache_bytes_per_token;
    const auto runtime = Must(llm::LoadRuntime(folder, options, executor));
    options.precision = Precision::kInt4;
    engine_ = llm::MakeEngine({.runtime = runtime,
                               .draft = Must(llm::LoadRuntime(folder, options, executor)),
                               .tokenizer = SharedTokenizer(),
                               .executor = &executor});
  }

  std::unique_ptr<Session> Open() { return Must(engine_->OpenSession({.chat_template = false})); }

  Tokens RandomTokens(int count) {
    Tokens tokens(count);
    for (TokenId& token : tokens) token = random_.Int(0, roomy_->info().vocabulary_size - 1);
    return tokens;
  }

  // Appends greedy tokens. Each has a new owner, and is therefore computed from scratch.
  void Extend(Tokens& tokens, int count) {
    for (int i = 0; i < count; ++i) {
      roomy_->Submit({.owner = std::to_string(++owners_),
                      .tokens = tokens,
                      .outputs = 1,
                      .on_logits =
                          [&](int, std::span<float> logits) {
                            tokens.push_back(std::ranges::max_element(logits) - logits.begin());
                          },
                      .done = [](const absl::StatusOr<llm::JobReport>& r) { Must(r); }});
      executor.RunAll();
    }
  }

  static DecodeOptions Greedy(int count) {
    return {.max_tokens = count, .sampling = {.temperature = 0}, .ignore_end_tokens = true};
  }

  // Starts a random call, and returns what to do to the twin if it succeeds.
  std::function<void()> StartRandomCall(Twin& twin, Call& call) {
    const int kind = random_.Int(0, 9);
    if (kind == 0) {
      call = twin.session->CheckpointAsync("point", nullptr);
      return [&twin] { twin.checkpoint = twin.tokens; };
    }
    if (kind <= 2) {
      call = twin.session->RewindAsync("point", nullptr);
      return [&twin] { twin.tokens = twin.checkpoint.value(); };
    }
    const Tokens added = RandomTokens(random_.Int(1, 20));
    int count = 0;
    if (kind <= 4) {
      call = twin.session->PrefillAsync(Part::Tokens(added), nullptr);
    } else {
      count = random_.Int(1, 10);
      DecodeOptions options = Greedy(count);
      options.candidates = random_.Int(1, 2);
      options.speculation = static_cast<Speculation>(random_.Int(0, 3));
      call = twin.session->GenerateAsync(Part::Tokens(added), options, nullptr, nullptr);
    }
    return [this, &twin, added, count] {
      twin.tokens.insert(twin.tokens.end(), added.begin(), added.end());
      Extend(twin.tokens, count);
    };
  }

  TempDir cache_;
  Random random_{17};
  std::shared_ptr<llm::Runtime> roomy_;
  std::unique_ptr<Engine> engine_;
  int owners_ = 0;
};

TEST_P(TinyModel, RandomStepsMatchRecomputingFromScratch) {
  std::vector<Twin> twins(4);
  int cancelled = 0;
  int evicted = 0;
  for (int round = 0; round < 150; ++round) {
    for (Twin& twin : twins) {
      if (!twin.session || twin.tokens.size() > 80) twin = {Open()};
    }
    if (random_.Int(0, 3) == 0) {
      const Twin& source = twins[random_.Int(0, 3)];
      twins[random_.Int(0, 3)] = {Clone(*source.session), source.tokens, source.checkpoint};
    }
    std::vector<Call> calls(twins.size());
    std::vector<std::function<void()>> effects;
    effects.reserve(twins.size());
    for (size_t i = 0; i < twins.size(); ++i)
      effects.push_back(StartRandomCall(twins[i], calls[i]));
    for (int i = random_.Int(0, 60); i > 0; --i) executor.RunOne();
    calls[random_.Int(0, 3)].Cancel();
    executor.RunAll();
    for (size_t i = 0; i < twins.size(); ++i) {
      const absl::Status status = calls[i].Wait();
      if (status.ok()) effects[i]();
      cancelled += absl::IsCancelled(status);
      ASSERT_TRUE(status.ok() || absl::IsCancelled(status) ||
                  (absl::IsNotFound(status) && !twins[i].checkpoint))
          << status;
      ASSERT_EQ(State(*twins[i].session).tokens, twins[i].tokens) << "in round " << round;
    }
    if (twins[0].tokens.size() > 32) {
      const Usage usage = Must(Score(*twins[0].session, {}, {Part::Tokens({1})})).usage;
      evicted += usage.cached_tokens < usage.prompt_tokens - 16;
    }
  }
  EXPECT_GT(cancelled, 10);
  EXPECT_GT(evicted, 5);
}

TEST_P(TinyModel, TwoRequestsThatTogetherOverflowTheCacheBothFinish) {
  std::vector<Twin> twins(2);
  for (Twin& twin : twins) {
    twin = {Open(), RandomTokens(kCacheTokens / 2 - 10)};
    twin.session->GenerateAsync(Part::Tokens(twin.tokens), Greedy(50), nullptr, nullptr);
  }
  for (Twin& twin : twins) {
    Extend(twin.tokens, 50);
    EXPECT_EQ(State(*twin.session).tokens, twin.tokens);
  }
}

INSTANTIATE_TEST_SUITE_P(Families, TinyModel, testing::Values("qwen3", "gemma3-text", "phi3-long"));

// These use the blocking forms, on the process's workers.
class RealModel : public testing::Test {
 protected:
  static std::unique_ptr<Session> Open(SessionOptions options = {}) {
    static const auto engine = Must(Engine::Load(ModelFolder()));
    return Must(engine->OpenSession(std::move(options)));
  }
};

TEST_F(RealModel, StreamingChangesNeitherTextNorTokensOverTwoTurns) {
  const DecodeOptions options{.max_tokens = 12, .sampling = {.temperature = 0}};
  const auto plain = Open();
  const auto streaming = Open({.owner = "other"});
  for (const auto& [question, word] : {std::pair("What is the capital of France?", "Paris"),
                                       std::pair("What is the capital of Italy?", "Rome")}) {
    const int held = plain->step();
    const Answer answer = Must(plain->Generate(question, options));
    std::string text;
    Must(streaming->Prefill(question));
    Must(streaming->Decode(options, [&](const Candidate& piece) { text += piece.text; }));
    EXPECT_THAT(text, testing::HasSubstr(word));
    EXPECT_EQ(text, answer.text());
    EXPECT_EQ(Must(streaming->GetState()).tokens, Must(plain->GetState()).tokens);
    EXPECT_GE(answer.usage.cached_tokens, held - 1);
  }
}

TEST_F(RealModel, ASeededAnswerIsTheSameInCompanyAndScoresAsItWasSampled) {
  const DecodeOptions options{.max_tokens = 10, .sampling = {.seed = 3}, .log_probabilities = 0};
  const Candidate alone = Must(Open()->Generate("Tell a story.", options)).candidates[0];
  const auto other = Open();
  other->GenerateAsync("Count to ten.", {.candidates = 3}, nullptr, nullptr);
  EXPECT_EQ(Must(Open()->Generate("Tell a story.", options)).text(), alone.text);
  other->Cancel();

  const Scores scores = Must(Open()->Score("Tell a story.", {Part::Tokens(alone.tokens)}));
  for (size_t i = 0; i < alone.tokens.size(); ++i) {
    EXPECT_EQ(scores.targets[0].tokens.at(i).log_probability,
              alone.scores[i].chosen.log_probability);
  }
}

TEST_F(RealModel, AnAnswerFitsItsSchema) {
  const JsonSchema schema{R"({"type": "object", "required": ["city"], "additionalProperties": false,
                              "properties": {"city": {"type": "string", "maxLength": 12}}})"};
  const Answer answer =
      Must(Open()->Generate("Name a city.", {.sampling = {.seed = 1}, .constraint = schema}));
  const auto object = nlohmann::json::parse(answer.text());
  EXPECT_EQ(object.size(), 1);
  EXPECT_TRUE(object.at("city").is_string());
}

TEST_F(RealModel, ADraftModelNeedsTheSameVocabulary) {
  const TempDir draft;
  draft.Write("tokenizer.json", R"({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}})");
  EXPECT_THAT(Engine::Load(ModelFolder(), {.draft_model = draft.path()}),
              Fails(Code::kInvalidArgument, "another vocabulary"));
}

}  // namespace
}  // namespace parley::test
