#include "text/tokenizer.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "text/tokenizers.h"

namespace parley::text {
namespace {

using test::Fails;
using test::Must;
using test::RealTokenizer;
using testing::ElementsAre;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(Tokenizer, GivesTheIdsOfThePythonLibrary) {
  const Tokenizer& tokenizer = *RealTokenizer();
  EXPECT_THAT(Must(tokenizer.Encode("Hello, wörld 42! 😀", true)),
              ElementsAre(19556, 28, 267, 29989, 400, 216, 36, 34, 17, 40303, 218));
  EXPECT_EQ(tokenizer.size(), 49152);
  EXPECT_THAT(tokenizer.end_ids(), ElementsAre(2));
  EXPECT_EQ(tokenizer.Bytes(2), "<|im_end|>");
  EXPECT_EQ(tokenizer.Bytes(49152), "");
}

TEST(Tokenizer, PlainTextRoundTripsWithoutControlTokens) {
  test::Random random(1);
  for (const auto& tokenizer :
       {RealTokenizer(), test::PieceTokenizer(), test::PieceTokenizer(test::kSpaceAtStart),
        test::PieceTokenizer(test::kSpaceBeforeEachRun)}) {
    for (int round = 0; round < 200; ++round) {
      const std::string text = test::AwkwardText(random);
      const std::vector<TokenId> ids = Must(tokenizer->Encode(text, false));
      ASSERT_EQ(tokenizer->Decode(ids), text);
      for (const TokenId id : ids) ASSERT_FALSE(tokenizer->IsControl(id)) << text;
    }
  }
}

TEST(Tokenizer, EncodesFromTheEndOfAnyToken) {
  const Tokenizer& tokenizer = *RealTokenizer();
  test::Random random(2);
  for (int round = 0; round < 50; ++round) {
    const Prompt prompt = Must(tokenizer.ParseControls(test::AwkwardText(random)));
    const Encoding whole = Must(tokenizer.Encode(prompt));
    for (const size_t end : whole.ends) {
      const size_t kept = std::ranges::upper_bound(whole.ends, end) - whole.ends.begin();
      ASSERT_EQ(tokenizer.Decode(std::span(whole.ids).first(kept)), prompt.text.substr(0, end));
      ASSERT_EQ(tokenizer.Decode(Must(tokenizer.Encode(prompt, end)).ids), prompt.text.substr(end));
    }
  }
}

TEST(Tokenizer, PutsSpacesWhereTheModelDoes) {
  const auto spell = [](const char* spaces, const char* text, size_t from) {
    const auto tokenizer = test::PieceTokenizer(spaces);
    return tokenizer->Decode(
        Must(tokenizer->Encode(Must(tokenizer->ParseControls(text)), from)).ids);
  };
  EXPECT_EQ(spell(test::kNoLeadingSpace, "aa</s>a", 0), "aa</s>a");
  EXPECT_EQ(spell(test::kSpaceAtStart, "aa</s>a", 0), " aa</s>a");
  EXPECT_EQ(spell(test::kSpaceBeforeEachRun, "aa</s>a", 0), " aa</s> a");
  EXPECT_EQ(spell(test::kSpaceBeforeEachRun, "aa</s>a", 1), "a</s> a");
  EXPECT_EQ(spell(test::kSpaceBeforeEachRun, "aa</s>a", 6), " a");
  EXPECT_EQ(spell(test::kNoLeadingSpace, "<|user|>\n a", 0), "<|user|>a");
}

TEST(Tokenizer, ReadsTheSettingsBesideIt) {
  const test::TempDir folder;
  test::WritePieceTokenizer(folder, test::kNoLeadingSpace);
  folder.Write(
      "generation_config.json",
      R"({"eos_token_id": [3, 9999], "do_sample": true, "temperature": 0.5, "top_k": 20})");
  const auto tokenizer = Must(Tokenizer::Load(folder.path()));
  EXPECT_THAT(tokenizer->end_ids(), ElementsAre(3));
  EXPECT_THAT(Must(tokenizer->Encode(" a<think>", true)),
              ElementsAre(0, tokenizer->Find("▁a"), tokenizer->Find("<think>")));
  EXPECT_EQ(tokenizer->sampler_defaults().do_sample, true);
  EXPECT_EQ(tokenizer->sampler_defaults().temperature, 0.5);
  EXPECT_EQ(tokenizer->sampler_defaults().top_k, 20);
  EXPECT_EQ(tokenizer->sampler_defaults().top_p, std::nullopt);
}

TEST(Tokenizer, TakesEndTokensFromTheOtherFilesOnlyIfTheGenerationConfigHasNone) {
  const test::TempDir folder;
  test::WritePieceTokenizer(folder, test::kNoLeadingSpace);
  folder.Write("config.json", R"({"eos_token_id": 9, "text_config": {"eos_token_id": [6, 9]}})");
  folder.Write("chat_template.jinja", "<|im_end|>");
  const auto end_ids = [&](const char* generation) {
    folder.Write("generation_config.json", generation);
    const auto tokenizer = Must(Tokenizer::Load(folder.path()));
    return std::vector(tokenizer->end_ids().begin(), tokenizer->end_ids().end());
  };
  EXPECT_THAT(end_ids(R"({"eos_token_id": 0})"), ElementsAre(0));
  EXPECT_THAT(end_ids(R"({"eos_token_id": [3, 2, 3]})"), ElementsAre(3, 2));
  for (const char* none : {"{}", R"({"eos_token_id": null})", R"({"eos_token_id": [9999]})"}) {
    EXPECT_THAT(end_ids(none), ElementsAre(9, 6, 1, 5)) << none;
  }
}

// Writes whisper-tiny's tokenizer as transformers saves a slow one.
void WriteBpeFiles(const test::TempDir& folder, const std::filesystem::path& whisper, bool older) {
  using nlohmann::json;
  const json whole = json::parse(std::ifstream(whisper / "tokenizer.json"));
  std::string merges = "#version: 0.2\n";
  for (const json& merge : whole["model"]["merges"]) {
    merges += merge.get<std::string>() + (older ? "\r\n" : "\n");
  }
  json added;
  for (const json& token : whole["added_tokens"]) added[token["content"]] = token["id"];
  folder.Write("config.json", R"({"model_type": "whisper"})");
  folder.Write("vocab.json", whole["model"]["vocab"].dump());
  folder.Write("merges.txt", merges);
  if (older) {
    folder.Write("added_tokens.json", added.dump());
  } else {
    std::filesystem::copy(whisper / "tokenizer_config.json", folder.path());
  }
}

TEST(Tokenizer, WhispersBpeFilesGiveWhatItsTokenizerJsonGives) {
  const char* whisper = std::getenv("PARLEY_TEST_WHISPER");
  ASSERT_NE(whisper, nullptr) << "run this with ./dev test";
  const auto expected = Must(Tokenizer::Load(whisper));
  test::Random random(3);
  for (const bool older : {false, true}) {
    const test::TempDir folder;
    WriteBpeFiles(folder, whisper, older);
    const auto tokenizer = Must(Tokenizer::Load(folder.path()));
    ASSERT_EQ(tokenizer->size(), expected->size());
    for (TokenId id = 0; id < expected->size(); ++id) {
      ASSERT_EQ(tokenizer->Bytes(id), expected->Bytes(id)) << id;
      ASSERT_EQ(tokenizer->IsControl(id), expected->IsControl(id)) << id;
    }
    for (int round = 0; round < 100; ++round) {
      const std::string text = test::AwkwardText(random) + " It's 1984, <|de|> ## Grüße";
      ASSERT_EQ(Must(tokenizer->Encode(text, false)), Must(expected->Encode(text, false))) << text;
    }
  }
}

TEST(Tokenizer, RefusesBpeFilesThatAreDamagedOrNotWhispers) {
  const auto load = [](const char* name, const char* contents) {
    const test::TempDir folder;
    folder.Write("config.json", R"({"model_type": "whisper"})");
    folder.Write("vocab.json", R"({"a": 0, "aa": 1})");
    folder.Write("merges.txt", "a a\n");
    folder.Write(name, contents);
    return Tokenizer::Load(folder.path());
  };
  EXPECT_EQ(Must(load("added_tokens.json", R"({"<|de|>": 7})"))->Find("<|de|>"), 7);
  EXPECT_THAT(load("config.json", R"({"model_type": "qwen2"})"),
              Fails(absl::StatusCode::kNotFound, "tokenizer.json"));
  for (const auto& [name, contents] :
       {std::pair("merges.txt", "a b"),
        {"merges.txt", "a"},
        {"vocab.json", "[]"},
        {"vocab.json", R"({"a": -1})"},
        {"added_tokens.json", R"({"b": "c"})"},
        {"tokenizer_config.json", R"({"added_tokens_decoder": {"b": {}}})"}}) {
    EXPECT_THAT(load(name, contents), Fails(kInvalid, name)) << contents;
  }
}

TEST(Tokenizer, NamesADamagedFile) {
  EXPECT_THAT(Tokenizer::Load(test::TempDir().path()),
              Fails(absl::StatusCode::kNotFound, "tokenizer.json"));
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "generation_config.json"}) {
    for (const char* contents : {"", "[]", "{\"a", "\xFF"}) {
      const test::TempDir folder;
      test::WritePieceTokenizer(folder, test::kNoLeadingSpace);
      folder.Write(name, contents);
      EXPECT_THAT(Tokenizer::Load(folder.path()), Fails(kInvalid, name));
    }
  }
}

TEST(Tokenizer, RefusesBadInput) {
  const Tokenizer& tokenizer = *RealTokenizer();
  EXPECT_THAT(tokenizer.Encode("ab\xC3", false), Fails(kInvalid, "not UTF-8 at byte 2"));
  EXPECT_THAT(tokenizer.Encode(std::string(kMaxTextBytes + 1, 'a'), false),
              Fails(kInvalid, "shorten"));
  const Prompt prompt = Must(tokenizer.ParseControls("é<|im_end|>"));
  for (const size_t from : {1, 3, 99}) {
    EXPECT_THAT(tokenizer.Encode(prompt, from), Fails(kInvalid, "offset"));
  }
  EXPECT_THAT(tokenizer.Encode(Prompt{"ab", {{0, 3, 2}}}), Fails(kInvalid, "ranges"));
  EXPECT_THAT(tokenizer.Encode(Prompt{"ab", {{0, 1, 500}}}), Fails(kInvalid, "ranges"));
}

TEST(CommonPrefix, StopsBeforeAPartOfATokenOrCharacter) {
  const auto parse = [](const char* text) { return Must(RealTokenizer()->ParseControls(text)); };
  EXPECT_EQ(CommonPrefix(parse("a<|im_end|>b"), parse("a<|im_end|>c")), 11);
  EXPECT_EQ(CommonPrefix(parse("a<|im_end|>"), parse("a<|im_start|>")), 1);
  EXPECT_EQ(CommonPrefix(parse("a<|im_end|>"), Prompt{"a<|im_end|>"}), 1);
  EXPECT_EQ(CommonPrefix(parse("aé"), parse("aè")), 1);
}

}  // namespace
}  // namespace parley::text
