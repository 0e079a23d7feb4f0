// What an answer holds: stops, characters, candidates, scores, constraints and speculation.
#include <cmath>
#include <regex>
#include <set>

#include "base/utf8.h"
#include "llm/answer_text.h"
#include "session/rig.h"
#include "support/random.h"

namespace parley::test {
namespace {

using testing::EndsWith;

// Likes a few letters, by the last two tokens, so that its text repeats but not always.
void Babble(std::span<const TokenId> tokens, std::span<float> logits) {
  static const Tokens letters = {TokenOf("a"),  TokenOf("b"),    TokenOf("ab"),
                                 TokenOf(" c"), TokenOf("\xC3"), TokenOf("\xA9")};
  Random random(tokens.back() * 31 + tokens[tokens.size() - 2]);
  for (const TokenId letter : letters) logits[letter] = random.Real(-8, 0);
}

class Answers : public FakeModel {
 protected:
  // Also checks that the pieces are valid and add up, and that the session keeps the text.
  Answer Streamed(const DecodeOptions& options) {
    const auto session = Open();
    std::vector<Candidate> joined(options.candidates);
    Answer answer = Must(Generate(*session, "Hi", options, [&](const Candidate& piece) {
      Candidate& whole = joined.at(piece.index);
      EXPECT_TRUE(IsUtf8(piece.text));
      EXPECT_EQ(whole.finish_reason, FinishReason::kNone);
      EXPECT_EQ(piece.scores.size(), options.log_probabilities ? piece.tokens.size() : 0);
      whole.text += piece.text;
      whole.tokens.insert(whole.tokens.end(), piece.tokens.begin(), piece.tokens.end());
      whole.finish_reason = piece.finish_reason;
    }));
    for (const Candidate& candidate : answer.candidates) {
      EXPECT_EQ(joined[candidate.index].text, candidate.text);
      EXPECT_EQ(joined[candidate.index].tokens, candidate.tokens);
      EXPECT_EQ(joined[candidate.index].finish_reason, candidate.finish_reason);
    }
    kept = Spell(State(*session).tokens);
    EXPECT_EQ(State(*session).messages.back().content.parts[0].bytes, answer.text());
    Must(Prefill(*session, "Next"));
    return answer;
  }

  std::string kept;
};

TEST_F(Answers, AStopSequenceIsFoundAfterAFalseStart) {
  const TokenId a = TokenOf("A");
  const TokenId b = TokenOf("B");
  Say({a, a, a, b, b});
  const Answer answer = Streamed({.stop_sequences = {{a, a, b}}});
  EXPECT_EQ(answer.text(), "A");
  EXPECT_EQ(answer.candidates[0].finish_reason, FinishReason::kStop);
  EXPECT_EQ(answer.usage.output_tokens, 4);
}

TEST_F(Answers, TextThatOnlyBeginsAStopIsDelivered) {
  Say(Tokens(9, TokenOf("a")));
  const Answer answer = Streamed({.max_tokens = 3, .stop_strings = {"aaaaab"}});
  EXPECT_EQ(answer.text(), "aaa");
  EXPECT_EQ(answer.candidates[0].finish_reason, FinishReason::kLength);
}

TEST_F(Answers, AStopStringMayBeginInsideAToken) {
  EXPECT_EQ(Streamed({.stop_strings = {"never", "lo th"}}).text(), "Hel");
  EXPECT_THAT(kept, EndsWith("assistant\nHel"));
}

TEST_F(Answers, OnlyValidUtf8Leaves) {
  Say({TokenOf("\xC3"), TokenOf("\xA9"), TokenOf("\xA9"), TokenOf("\xE2"), TokenOf("x"),
       TokenOf("\xED"), TokenOf("\xA0"), TokenOf("\xE2")});
  EXPECT_EQ(Streamed({}).text(), "é\uFFFD\uFFFDx\uFFFD\uFFFD\uFFFD");
}

TEST_F(Answers, RandomStopsCutWhereASearchOfTheWholeTextDoes) {
  runtime->brain = Babble;
  Random random(1);
  for (uint64_t seed = 0; seed < 30; ++seed) {
    DecodeOptions options{.max_tokens = 20, .sampling = {.temperature = 3, .seed = seed}};
    const std::string whole = Streamed(options).text();
    std::string stop;
    for (int i = random.Int(2, 4); i > 0; --i) stop += random.Flip() ? "a" : "b";
    options.stop_strings = {stop};
    EXPECT_EQ(Streamed(options).text(), whole.substr(0, whole.find(stop)));
  }
}

TEST_F(Answers, EndAtTheLeastOfTheLimits) {
  const DecodeOptions options{.max_tokens = 8, .ignore_end_tokens = true};
  const Usage usage = Must(Generate(*Open(), "Hi", options)).usage;
  EXPECT_EQ(usage.output_tokens, 8);
  EXPECT_EQ(usage.step, usage.prompt_tokens + 8);
  EXPECT_GT(usage.decode_rate, 0);
  EXPECT_EQ(Must(Generate(*Open({.max_answer_tokens = 5}), "Hi", options)).usage.output_tokens, 5);
  const int context = usage.prompt_tokens + 3;
  EXPECT_EQ(Must(Generate(*Open({.max_context = context}), "Hi", options)).usage.step, context);
}

TEST_F(Answers, TheSessionGoesOnFromTheSelectedCandidate) {
  runtime->brain = Babble;
  DecodeOptions options{.max_tokens = 12, .sampling = {.temperature = 5, .seed = 1}};
  const std::string alone = Streamed(options).text();
  options.candidates = 3;
  const auto session = Open();
  const Answer answer = Must(Generate(*session, "Hi", options));
  EXPECT_EQ(answer.text(), alone);
  EXPECT_NE(answer.candidates[2].text, alone);
  EXPECT_THAT(Select(*session, 3), Fails(Code::kInvalidArgument, "0 to 2"));
  Must(Select(*session, 2));
  EXPECT_THAT(Spell(State(*session).tokens), EndsWith(Spell(answer.candidates[2].tokens)));
  Must(Prefill(*session, "More"));
  EXPECT_THAT(Select(*session, 1), Fails(Code::kFailedPrecondition, "candidate"));
}

TEST_F(Answers, ScoresAreTheModelsOwnAndLeaveTheSessionAlone) {
  const TokenId a = TokenOf("a");
  const TokenId b = TokenOf("b");
  runtime->brain = [&](std::span<const TokenId> tokens, std::span<float> logits) {
    logits[tokens.back() == a ? b : a] = std::log(3);
    logits[tokens.back() == a ? a : b] = 0;
  };
  const auto session = Open();
  std::vector<Content> targets(40, Part::Tokens({a, b, b}));
  targets.emplace_back("b");
  const Scores scores = Must(Score(*session, "Hi", targets));
  EXPECT_NEAR(scores.targets[39].log_probability, std::log(0.75 * 0.75 * 0.25), 1e-5);
  EXPECT_EQ(scores.targets[39].tokens.size(), 3);
  EXPECT_NEAR(scores.targets[40].log_probability, std::log(0.25), 1e-5);
  targets.assign(3, std::string(5000, '-'));  // more than one task tokenizes
  EXPECT_LT(Must(Score(*session, "Hi", targets)).targets[2].log_probability, -100);
  EXPECT_EQ(session->step(), 0);
  EXPECT_THAT(Score(*session, {}, {"a"}), Fails(Code::kFailedPrecondition, "prefill"));
  EXPECT_THAT(Score(*session, "Hi", {"a", ""}), Fails(Code::kInvalidArgument, "target 1"));

  const Answer answer = Streamed(
      {.max_tokens = 1, .sampling = {.temperature = 0, .bias = {{b, 5}}}, .log_probabilities = 2});
  const TokenScores& first = answer.candidates[0].scores.at(0);
  EXPECT_EQ(first.chosen.id, b);
  EXPECT_NEAR(first.chosen.log_probability, std::log(0.25), 1e-5);
  EXPECT_THAT(first.likeliest, testing::ElementsAre(testing::Field(&ScoredToken::id, a),
                                                    testing::Field(&ScoredToken::id, b)));
}

TEST_F(Answers, ConstrainedOutputAlwaysValidates) {
  runtime->brain = [](std::span<const TokenId>, std::span<float>) {};  // all equally likely
  const std::vector<std::pair<Constraint, std::string>> cases = {
      {JsonSchema{R"({"type": "object", "required": ["age", "pet"], "additionalProperties": false,
                      "properties": {"age": {"type": "integer", "minimum": 0, "maximum": 99},
                                     "pet": {"enum": ["cat", "dög"]}}})"},
       R"re(\{\s*"age"\s*:\s*(-0|[1-9]?[0-9])\s*,\s*"pet"\s*:\s*"(cat|dög)"\s*\})re"},
      {Regex{"[a-c]{2,5}-[0-9]{3}"}, "[a-c]{2,5}-[0-9]{3}"},
      {Choice{{"yes", "yes indeed", "<|im_end|>"}}, R"(yes|yes indeed|<\|im_end\|>)"},
      {LarkGrammar{"start: \"(\" N (\"+\" N)? \")\"\nN: /[0-9]/"}, R"(\([0-9](\+[0-9])?\))"}};
  for (const auto& [constraint, pattern] : cases) {
    DecodeOptions options{.candidates = 12, .sampling = {.seed = 7}, .constraint = constraint};
    const Answer answer = Streamed(options);
    options.log_probabilities = 0;
    const Answer scored = Streamed(options);
    std::set<std::string> texts;
    for (const Candidate& candidate : answer.candidates) {
      EXPECT_TRUE(std::regex_match(candidate.text, std::regex(pattern))) << candidate.text;
      EXPECT_EQ(candidate.finish_reason, FinishReason::kEndToken);
      EXPECT_EQ(scored.candidates[candidate.index].tokens, candidate.tokens);
      texts.insert(candidate.text);
    }
    EXPECT_GT(texts.size(), 1);
  }
}

// Forces its tokens, and then allows only the end.
class Dictation final : public TokenConstraint {
 public:
  Dictation(Tokens tokens, bool throws) : tokens_(std::move(tokens)), throws_(throws) {}

  absl::Status Allow(std::span<uint32_t> mask) override {
    if (throws_) throw std::logic_error("bad state");
    mask[0] = 1U << SharedTokenizer()->end_ids()[0];
    return absl::OkStatus();
  }
  absl::Status Accept(TokenId) override { return absl::OkStatus(); }
  Tokens Forced() override { return std::exchange(tokens_, {}); }

 private:
  Tokens tokens_;
  bool throws_;
};

TEST_F(Answers, ACallersConstraintForcesTokensWithoutSteps) {
  const auto dictate = [](const Tokens& tokens, bool throws = false) {
    return DecodeOptions{.constraint = [=] { return std::make_unique<Dictation>(tokens, throws); }};
  };
  const Tokens tokens = {TokenOf("a"), TokenOf("\xA9"), TokenOf("b")};
  EXPECT_EQ(Must(Generate(*Open(), "Hi", dictate(tokens))).text(), "a\uFFFDb");
  EXPECT_EQ(runtime->jobs.size(), 1);
  EXPECT_THAT(Generate(*Open(), "Hi", dictate(tokens, true)), Fails(Code::kAborted, "bad state"));
  EXPECT_THAT(Generate(*Open(), "Hi", dictate({-4})), Fails(Code::kInvalidArgument, "-4"));
}

TEST_F(Answers, NanLogitsFailOnlyWhenNothingElseIsLeft) {
  runtime->brain = [](auto, std::span<float> logits) { std::ranges::fill(logits, std::nanf("")); };
  EXPECT_THAT(Generate(*Open(), "Hi", {.log_probabilities = 3}), Fails(Code::kInternal, "finite"));
  runtime->brain = [](auto, std::span<float> logits) {
    std::ranges::fill(logits, std::nanf(""));
    logits[TokenOf("a")] = -5;
    logits.back() = 50;  // padding, which spells nothing
  };
  EXPECT_EQ(Streamed({.max_tokens = 2, .log_probabilities = 3}).text(), "aa");
}

TEST_F(Answers, SpeculationNeverChangesASeededAnswer) {
  const auto draft = std::make_shared<FakeRuntime>(executor, 50);
  runtime->brain = draft->brain = Babble;
  Load({}, draft);
  std::map<Speculation, Usage> totals;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    DecodeOptions options{.max_tokens = 40,
                          .sampling = {.temperature = seed % 3 * 0.6F, .seed = seed},
                          .speculation = Speculation::kOff};
    if (seed % 2 == 1) options.sampling.frequency_penalty = 0.1F;
    if (seed % 4 == 1) options.constraint = Regex{"([ab c]{3,9} forced )+"};
    if (seed % 4 == 2) options.stop_strings = {"bab c"};
    if (seed > 8) options.log_probabilities = 1;
    const Answer plain = Must(Generate(*Open(), "Hi", options));
    EXPECT_EQ(plain.usage.guessed_tokens, 0);
    for (const Speculation mode : {Speculation::kLookup, Speculation::kDraft, Speculation::kAuto}) {
      options.speculation = mode;
      const Answer answer = Streamed(options);
      EXPECT_EQ(answer.candidates[0].tokens, plain.candidates[0].tokens) << seed;
      totals[mode].guessed_tokens += answer.usage.guessed_tokens;
      totals[mode].accepted_guesses += answer.usage.accepted_guesses;
    }
  }
  for (const auto& [mode, total] : totals) {
    EXPECT_GT(total.accepted_guesses, 40);
    EXPECT_LT(total.accepted_guesses, total.guessed_tokens);
  }
  draft->failure = absl::InvalidArgumentError("too long");
  EXPECT_EQ(Streamed({.max_tokens = 5, .speculation = Speculation::kDraft}).usage.output_tokens, 5);
}

TEST_F(Answers, GuessesGrowWhileTheyHitAndStopWhenTheyMiss) {
  Tokens passage;
  for (TokenId id = 1000; id < 1100; ++id) passage.push_back(id);
  Say(passage);
  passage.push_back(TokenOf("\n"));
  Must(Generate(*Open({.chat_template = false}), Part::Tokens(passage), {.max_tokens = 100}));
  EXPECT_LT(runtime->jobs.size(), 20);

  runtime->brain = [](auto, std::span<float> logits) { std::fill_n(&logits[1000], 20, 0); };
  const Usage usage = Streamed({.max_tokens = 200, .sampling = {.seed = 1}}).usage;
  EXPECT_LT(usage.guessed_tokens, 40);
}

}  // namespace
}  // namespace parley::test
