#include "text/grammar.h"

#include <algorithm>
#include <bit>
#include <thread>

#include "text/tokenizers.h"

namespace parley::text {
namespace {

using test::Fails;
using test::Must;
using test::RealTokenizer;
using testing::MatchesRegex;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::vector<TokenId> Allowed(const Tokenizer& tokenizer, Matcher& matcher) {
  std::vector<uint32_t> mask(tokenizer.size() / 32 + 2, ~0U);
  EXPECT_EQ(matcher.FillMask(mask), absl::OkStatus());
  std::vector<TokenId> ids;
  for (size_t word = 0; word < mask.size(); ++word) {
    for (uint32_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      ids.push_back(word * 32 + std::countr_zero(bits));
    }
  }
  return ids;
}

// Takes random allowed tokens until one ends the output.
std::string Walk(const Tokenizer& tokenizer, const Grammar& grammar, unsigned seed) {
  test::Random random(seed);
  Matcher matcher = grammar.Start();
  std::string text;
  for (int step = 0; step < 500; ++step) {
    std::vector<TokenId> ids = Must(matcher.ForcedTokens());
    if (ids.empty()) {
      const std::vector<TokenId> allowed = Allowed(tokenizer, matcher);
      ids = {allowed.at(random.Int(0, std::max<int>(allowed.size(), 1) - 1))};
    }
    for (const TokenId id : ids) {
      const bool ends = tokenizer.IsControl(id);
      EXPECT_TRUE(!ends || (id == tokenizer.end_ids()[0] && matcher.IsAccepting())) << text;
      EXPECT_EQ(matcher.Consume(id), absl::OkStatus()) << text;
      if (ends) return text;
      text += tokenizer.Bytes(id);
    }
  }
  return "it never ends";
}

TEST(Grammar, RandomOutputsAlwaysMatch) {
  for (const auto& shared : {RealTokenizer(), test::PieceTokenizer(test::kSpaceBeforeEachRun)}) {
    const Tokenizer& tokenizer = *shared;
    const std::vector<std::string> choices = {"yes", "yes, \"é\"\n", "a\\b", "<|im_end|>", "<s>"};
    const auto schema = Must(Grammar::FromJsonSchema(tokenizer, R"({"type": "object",
        "properties": {"n": {"$ref": "#/$defs/small"}, "s": {"type": "string", "maxLength": 3}},
        "$defs": {"small": {"type": "integer", "minimum": 3, "maximum": 9}},
        "required": ["n", "s"], "additionalProperties": false})"));
    const auto regex = Must(Grammar::FromRegex(tokenizer, "^[0-9]{2,4}/(ab|é)?$"));
    const auto choice = Must(Grammar::FromChoices(tokenizer, choices));
    const auto lark =
        Must(Grammar::FromLark(tokenizer, "start: \"[\" N (\",\" N)? \"]\"\nN: /[0-9]/"));
    for (unsigned seed = 0; seed < 15; ++seed) {
      EXPECT_THAT(Walk(tokenizer, schema, seed),
                  MatchesRegex(R"(\{\s*"n"\s*:\s*[3-9]\s*,\s*"s"\s*:\s*"([^"\]|\\.)*"\s*\})"));
      EXPECT_THAT(Walk(tokenizer, regex, seed), MatchesRegex("[0-9]{2,4}/(ab|é)?"));
      EXPECT_THAT(choices, testing::Contains(Walk(tokenizer, choice, seed)));
      EXPECT_THAT(Walk(tokenizer, lark, seed), MatchesRegex(R"(\[[0-9](,[0-9])?\])"));
    }
  }
}

bool Matches(const Grammar& grammar, const std::string& text) {
  Matcher matcher = grammar.Start();
  return std::ranges::all_of(Must(RealTokenizer()->Encode(text, false)),
                             [&](TokenId id) { return matcher.Consume(id).ok(); }) &&
         matcher.IsAccepting();
}

TEST(Grammar, JsonMayBeIndentedButNotWithoutEnd) {
  const std::vector<Schema> object = {{R"({"type": "object"})"}};
  for (const Grammar& grammar :
       {Must(Grammar::FromJsonSchema(*RealTokenizer(), object[0].text)),
        Must(Grammar::FromLark(*RealTokenizer(), "start: @schema0", object))}) {
    for (const char* text : {R"({"a":[1,2]})", R"({ "a": [1, 2] })", "{\r\n\t\"a\": 1\r\n}",
                             "{\n    \"a\": [\n        1\n    ],\n\n    \"b\": {}\n}"}) {
      EXPECT_TRUE(Matches(grammar, text)) << text;
    }
    for (const std::string& blanks : {std::string(3, '\n'), "\n" + std::string(41, ' '),
                                      std::string("\n \n \n "), std::string(2, ' ')}) {
      EXPECT_FALSE(Matches(grammar, "{" + blanks + "}")) << blanks.size();
    }
    EXPECT_FALSE(Matches(grammar, "{}\n"));
  }
}

TEST(Grammar, ASchemaThatIsNotStrictIsEnforcedAsFarAsItCanBe) {
  // A schema, a value that fits it, and one that does not.
  const char* const cases[][3] = {
      {R"({"type": "array", "items": {"type": "integer"}, "uniqueItems": true})", "[1]", "[true]"},
      {R"({"type": "string", "format": "color", "maxLength": 3})", R"("red")", R"("blue")"},
      {R"({"type": "string", "pattern": "^(?!x).*$", "maxLength": 3})", R"("red")", R"("blue")"},
      {R"({"propertyNames": {"$ref": "#/$defs/k"}, "$defs": {"k": {"enum": ["a", "b"]}}})",
       R"({"b": 1})", R"({"c": 1})"},
      {R"({"propertyNames": {"pattern": "^a"}, "additionalProperties": {"type": "null"}})",
       R"({"ab": null})", R"({"b": null})"},
      {R"({"properties": {"uniqueItems": {"const": 1}}, "not": {"required": ["a"]}})",
       R"({"uniqueItems": 1})", R"({"uniqueItems": 2})"},
      {R"({"type": "object", "patternProperties": {"a": {}, "b": {}}})", R"({"ab": 1})", "1"},
      {R"({"type": "array", "items": {"$ref": "https://example.invalid/item"}})", "[1]", "1"},
  };
  for (const auto& [schema, fitting, other] : cases) {
    EXPECT_THAT(Grammar::FromJsonSchema(*RealTokenizer(), schema), Fails(kInvalid, "JSON Schema"));
    const Grammar grammar = Must(Grammar::FromJsonSchema(*RealTokenizer(), schema, false));
    EXPECT_TRUE(Matches(grammar, fitting)) << schema;
    EXPECT_FALSE(Matches(grammar, other)) << schema;
  }
  EXPECT_THAT(Grammar::FromJsonSchema(*RealTokenizer(), R"({"type": "nope"})", false),
              Fails(kInvalid, "nope"));
}

TEST(Grammar, ForcesAcceptsStopsAndClones) {
  const Tokenizer& tokenizer = *RealTokenizer();
  Matcher matcher = Must(Grammar::FromRegex(tokenizer, "The answer is 12?")).Start();
  const std::vector<TokenId> forced = Must(matcher.ForcedTokens());
  EXPECT_EQ(forced, Must(tokenizer.Encode("The answer is 1", false)));
  EXPECT_FALSE(matcher.IsAccepting());
  for (const TokenId id : forced) ASSERT_EQ(matcher.Consume(id), absl::OkStatus());
  EXPECT_TRUE(matcher.IsAccepting());
  EXPECT_FALSE(matcher.MustStop());

  Matcher longer = matcher.Clone();
  ASSERT_EQ(longer.Consume(*tokenizer.Find("2")), absl::OkStatus());
  EXPECT_TRUE(longer.MustStop());
  EXPECT_THAT(Allowed(tokenizer, longer), testing::ElementsAre(2));

  Matcher wrong = matcher.Clone();
  EXPECT_THAT(wrong.Consume(*tokenizer.Find("3")), Fails(kInvalid, "does not allow"));
  EXPECT_FALSE(wrong.IsAccepting() || wrong.MustStop() || wrong.ForcedTokens().ok());
  EXPECT_THAT(matcher.Clone().Consume(-1), Fails(kInvalid, "does not allow"));
  EXPECT_THAT(matcher.FillMask({}), Fails(kInvalid, "words"));
  EXPECT_THAT(Allowed(tokenizer, matcher), testing::ElementsAre(2, tokenizer.Find("2")));
}

TEST(Grammar, ServesManyThreads) {
  const auto tokenizer = test::PieceTokenizer();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_THAT(Walk(*tokenizer, Must(Grammar::FromRegex(*tokenizer, "[ab]{9}")), 1),
                  MatchesRegex("[ab]{9}"));
    });
  }
}

TEST(Grammar, RefusesWhatItCannotEnforce) {
  const Tokenizer& tokenizer = *RealTokenizer();
  for (const std::string& schema : std::vector<std::string>{
           "", "{", "3", "false", R"({"type": "nope"})", R"({"$ref": "#/nowhere"})",
           R"({"$ref": "#"})", R"({"type": "integer", "minimum": 2, "maximum": 1})",
           R"({"type": "array", "uniqueItems": true, "x-guidance": {"lenient": true}})",
           std::string(100000, '['), std::string(kMaxGrammarBytes + 1, ' ')}) {
    EXPECT_THAT(Grammar::FromJsonSchema(tokenizer, schema), Fails(kInvalid, "JSON Schema"))
        << schema.substr(0, 80);
  }
  for (const char* regex : {"", "(", "(?=a)b", "[^\\s\\S]"}) {
    EXPECT_THAT(Grammar::FromRegex(tokenizer, regex), Fails(kInvalid, "regex")) << regex;
  }
  EXPECT_THAT(Grammar::FromLark(tokenizer, "start: other"), Fails(kInvalid, "other"));
  EXPECT_THAT(Grammar::FromChoices(tokenizer, {}), Fails(kInvalid, "no choices"));
}

TEST(Grammar, LimitsTheTextThatItDictates) {
  const auto tokenizer = test::PieceTokenizer();
  EXPECT_THAT(Grammar::FromRegex(*tokenizer, "a{9000}"), Fails(kInvalid, "in a row"));
  Matcher later = Must(Grammar::FromRegex(*tokenizer, "[as]a{9000}")).Start();
  EXPECT_THAT(later.Consume(*tokenizer->Find("s")),
              Fails(absl::StatusCode::kResourceExhausted, "in a row"));
}

TEST(Grammar, ALongChainOfRulesDoesNotOverflowTheStack) {
  const auto tokenizer = test::PieceTokenizer();
  constexpr int kRules = 30000;
  std::string lark = "start: A0\n";
  for (int i = 0; i < kRules; ++i) absl::StrAppend(&lark, "A", i, ": A", i + 1, "\n");
  absl::StrAppend(&lark, "A", kRules, ": \"a\"");
  EXPECT_EQ(Walk(*tokenizer, Must(Grammar::FromLark(*tokenizer, lark)), 0), "a");
}

}  // namespace
}  // namespace parley::text
