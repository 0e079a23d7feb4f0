// Reasoning whose markers take several tokens. The end-to-end tests have single ones.
#include <regex>

#include "session/rig.h"
#include "support/random.h"

namespace parley::test {
namespace {

constexpr const char* kMentions = "{# <think> #}{{ messages[-1].content }}<|im_start|>";
constexpr const char* kOpens = "{{ messages[-1].content }}<|im_start|><think>\n\n";

class Reasoning : public FakeModel {
 protected:
  // After the generation prompt the model says this and ends, whatever tokens it is made to use.
  // Off its script, it would like to end.
  void Script(const std::string& text, unsigned seed = 0) {
    Random random(seed);
    Tokens script;
    for (size_t at = 0; at < text.size();) {
      const size_t length = seed == 0 ? text.size() : random.Int(1, 6);
      std::ranges::copy(Encode(text.substr(at, length)), std::back_inserter(script));
      at += length;
    }
    runtime->brain = [script](std::span<const TokenId> tokens, std::span<float> logits) {
      static const TokenId start = TokenOf("<|im_start|>");
      const Tokens said(std::find(tokens.rbegin(), tokens.rend(), start).base(), tokens.end());
      const std::string so_far = Spell(said);
      std::string scripted;
      logits[SharedTokenizer()->end_ids()[0]] = -10;
      for (const TokenId token : script) {
        if (scripted == so_far) logits[token] = 0;
        scripted += Spell({token});
      }
    };
  }

  // Also checks that the pieces add up.
  Candidate Ask(DecodeOptions options = {}, SessionOptions session = {}) {
    options.sampling.temperature = 0;
    Candidate joined;
    const Answer answer =
        Must(Generate(*Open(std::move(session)), "Hi", options, [&](const Candidate& piece) {
          EXPECT_TRUE(piece.reasoning.empty() || joined.text.empty());
          joined.reasoning += piece.reasoning;
          joined.text += piece.text;
          std::ranges::copy(piece.tokens, std::back_inserter(joined.tokens));
        }));
    const Candidate& whole = answer.candidates[0];
    EXPECT_EQ(std::tie(joined.reasoning, joined.text, joined.tokens),
              std::tie(whole.reasoning, whole.text, whole.tokens));
    return whole;
  }
  std::string Parts(DecodeOptions options = {}, SessionOptions session = {}) {
    const Candidate answer = Ask(std::move(options), std::move(session));
    return answer.reasoning + "|" + answer.text;
  }
};

TEST_F(Reasoning, IsSplitAsARegexWouldSplitItHoweverItIsCutIntoTokens) {
  const std::regex whole(R"(\s{0,4}<think>\n*([^]*?)\s*(?:</think>\s*([^]*))?)");
  const std::vector<std::string> words = {"<think>", "</think>", "</think>", "<", "</th",
                                          "\n",      " ",        "a",        "b."};
  Load(kMentions);
  int with_both = 0;
  for (unsigned seed = 1; seed < 300; ++seed) {
    Random random(seed);
    std::string text = seed % 2 == 0 ? "<think>" : "";
    for (int left = random.Int(1, 8); left > 0; --left) text += words[random.Int(0, 8)];
    std::smatch parts;
    const bool reasons = std::regex_match(text, parts, whole);
    with_both += reasons && parts.length(1) > 0 && parts.length(2) > 0 ? 1 : 0;
    Script(text, seed);
    ASSERT_EQ(Parts(), reasons ? parts.str(1) + "|" + parts.str(2) : "|" + text) << text;
  }
  EXPECT_GT(with_both, 20);
}

TEST_F(Reasoning, MayBeOpenedByTheTemplateAndStopStringsApplyOnlyAfterIt) {
  Load(kOpens);
  Script("<think>\nOne. Two.\n</think>\n\nThree. Four.");
  EXPECT_EQ(Parts({.stop_strings = {".", "\n"}}), "One. Two.|Three");
  EXPECT_EQ(Parts({.max_tokens = 2}), "One.|");
}

TEST_F(Reasoning, StaysTextInAPlainCompletion) {
  Script("<think>a</think>b");
  const auto session = Open({.chat_template = false, .parse_special_tokens = true});
  EXPECT_EQ(Must(Generate(*session, "<|im_start|>", {.sampling = {.temperature = 0}})).text(),
            "<think>a</think>b");
}

TEST_F(Reasoning, ComesBeforeAnyConstraint) {
  for (const char* chat_template : {kMentions, kOpens}) {
    Load(chat_template);
    for (const std::optional<int> scores : {std::optional<int>(), std::optional(1)}) {
      Script("<think>\nWell.\n</think>\n\n<b>");
      // The second and third begin as the opener does.
      for (const Constraint& constraint :
           std::vector<Constraint>{Choice{{"x"}}, Regex{"<[a-z]>"}, Regex{"(.|\n)*"}}) {
        EXPECT_EQ(Parts({.log_probabilities = scores, .constraint = constraint}),
                  std::holds_alternative<Choice>(constraint) ? "Well.|x" : "Well.|<b>");
      }
      Script("<think>\nThe end");
      EXPECT_EQ(Parts({.log_probabilities = scores, .constraint = Choice{{"x"}}}), "The end|x");
    }
  }
}

TEST_F(Reasoning, IsNotForcedOnAModelThatGoesStraightToItsText) {
  Load(kMentions);
  Script("<b>");
  EXPECT_EQ(Parts({.constraint = Regex{"<[a-z]>"}}), "|<b>");
}

TEST_F(Reasoning, IsNotOfferedToAModelThatHasNone) {
  Load("{{ messages[-1].content }}<|im_start|>");
  Script("<think>a</think>b");
  EXPECT_EQ(Parts({.constraint = Choice{{"x"}}}), "|x");
  EXPECT_EQ(Parts({.constraint = Choice{{"<think>a"}}}), "|<think>a");
  EXPECT_EQ(Parts({.constraint = Regex{"(.|\n)*"}}), "a|b");
}

TEST_F(Reasoning, EndsAtItsBudgetAndAtOnceWithNoEffort) {
  for (const char* chat_template : {kMentions, kOpens}) {
    Load(chat_template);
    Script("<think>\nOne two three four five six seven eight</think>x");
    EXPECT_EQ(Parts({.constraint = Choice{{"x"}}}, {.reasoning_effort = "none"}), "|x");
    EXPECT_THAT(Parts({.constraint = Choice{{"x"}}, .max_reasoning_tokens = 5}),
                testing::MatchesRegex(R"(One two( three)?( four five)?\|x)"));
  }
}

TEST_F(Reasoning, ReachesTheTemplateAgainInTheNextTurn) {
  Load(
      "{% for m in messages %}[{{ m.reasoning_content }}|{{ m.thinking }}|{{ m.content }}]"
      "{% endfor %}<|im_start|>");
  Script("<think>a</think>b");
  const auto session = Open();
  Must(Generate(*session, "Hi", {.sampling = {.temperature = 0}}));
  Must(Prefill(*session, "Next"));
  EXPECT_EQ(Spell(State(*session).tokens), "[||Hi][a|a|b][||Next]<|im_start|>");
}

TEST_F(Reasoning, GoesOnInAMessageThatIsContinued) {
  Load("{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}");
  Script("<think>One two</think>Three four");
  const auto session = Open(
      {.messages = {{"user", "Hi"}, {"assistant", "<think>One"}}, .continue_final_message = true});
  const Candidate answer = Must(Decode(*session, {.sampling = {.temperature = 0}})).candidates[0];
  EXPECT_EQ(answer.reasoning + "|" + answer.text, " two|Three four");
  Must(Prefill(*session, "Next"));
  EXPECT_EQ(Spell(State(*session).tokens),
            "<|im_start|>Hi<|im_end|><|im_start|><think>One two</think>Three four<|im_end|>"
            "<|im_start|>Next<|im_end|>");
}

}  // namespace
}  // namespace parley::test
