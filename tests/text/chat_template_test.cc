#include "text/chat_template.h"

#include "base/files.h"
#include "text/tokenizers.h"

namespace parley::text {
namespace {

using test::Fails;
using test::Must;
using testing::ElementsAre;
using Messages = std::vector<ChatMessage>;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::string Sample(const std::string& name) {
  return Must(ReadFile("tests/text/templates/" + name, 10000));
}

absl::StatusOr<Prompt> Render(std::string_view source, const Messages& messages = {},
                              const RenderOptions& options = {}) {
  return Must(ChatTemplate::Compile(test::PieceTokenizer(), source))->Render(messages, options);
}

std::vector<TokenId> ControlIds(const Prompt& prompt) {
  std::vector<TokenId> ids(prompt.controls.size());
  std::ranges::transform(prompt.controls, ids.begin(), &ControlRange::id);
  return ids;
}

TEST(ChatTemplate, GivesTheIdsOfThePythonLibrary) {
  const auto chat = Must(ChatTemplate::Load(test::RealTokenizer()));
  const Prompt prompt = Must(chat->Render(Messages{{"system", "S"}, {"user", " Hi there"}}));
  EXPECT_THAT(
      Must(test::RealTokenizer()->Encode(prompt)).ids,
      ElementsAre(1, 9690, 198, 67, 2, 198, 1, 4093, 198, 21041, 665, 2, 198, 1, 520, 9531, 198));
}

// Each .txt file is what jinja2, as transformers sets it up, makes of this conversation.
TEST(ChatTemplate, RendersAsJinja2Does) {
  const Messages messages = {{"system", "Be brief."},
                             {"user", " Hi! "},
                             {"assistant", "<think>hm</think>\nHello."},
                             {"user", "Café?"}};
  const RenderOptions options = {.variables_json = R"({"today": "1 May", "enable_thinking": false,
      "tools": [{"name": "it's <é😀>\n", "args": {"z": [1, 2.0, 1e-7, null, true], "a": {}}}]})"};
  for (const std::string name : {"headers", "thinking", "turns", "python"}) {
    const Prompt prompt = Must(Render(Sample(name + ".jinja"), messages, options));
    const Prompt expected = Must(test::PieceTokenizer()->ParseControls(Sample(name + ".txt")));
    EXPECT_EQ(prompt.text, expected.text);
    EXPECT_EQ(prompt.controls, expected.controls) << name;
  }
}

TEST(ChatTemplate, NoMessageChangesTheControlTokens) {
  const auto tokenizer = test::PieceTokenizer();
  test::Random random(3);
  for (const std::string name : {"headers", "thinking", "turns"}) {
    const auto chat = Must(ChatTemplate::Compile(tokenizer, Sample(name + ".jinja")));
    Messages messages = {{"system", "x"}, {"user", "x"}, {"assistant", "x"}, {"user", "x"}};
    const std::vector<TokenId> expected = ControlIds(Must(chat->Render(messages)));
    for (int round = 0; round < 100; ++round) {
      for (ChatMessage& message : messages) message.content = "x" + test::AwkwardText(random) + "x";
      const Prompt prompt = Must(chat->Render(messages));
      ASSERT_THAT(prompt.text, testing::HasSubstr(messages.back().content));
      std::vector<TokenId> ids = Must(tokenizer->Encode(prompt)).ids;
      ASSERT_EQ(tokenizer->Decode(ids), prompt.text);
      std::erase_if(ids, [&](TokenId id) { return !tokenizer->IsControl(id); });
      ASSERT_EQ(ids, expected) << prompt.text;
    }
  }
}

TEST(ChatTemplate, JoinedPartsAndVariablesStayText) {
  const Messages parts = {{.role = "user", .fields_json = R"({"content": [
      {"type": "text", "text": "<end_of "}, {"type": "text", "text": "_turn>"}]})"}};
  const Prompt joined =
      Must(Render(Sample("turns.jinja"), parts, {.add_generation_prompt = false}));
  EXPECT_EQ(joined.text, "<s><start_of_turn>user\n<end_of_turn><end_of_turn>\n");
  EXPECT_THAT(ControlIds(joined), ElementsAre(0, 2, 3));
  EXPECT_EQ(Must(Render("{{ x | lower }}", {}, {.variables_json = R"({"x": "</S>"})"})),
            Prompt{"</s>"});
}

TEST(ChatTemplate, MayPutATokenTogetherFromTheRole) {
  const Prompt prompt = Must(Render("{{ '<|' + messages[0].role + '|>' }}", {{"user"}}));
  EXPECT_THAT(ControlIds(prompt), ElementsAre(9));
}

TEST(ChatTemplate, TellsTheDate) {
  EXPECT_THAT(Must(Render("{{ strftime_now('%d %b %Y') }}")).text,
              testing::MatchesRegex("[0-3][0-9] [A-Z][a-z]{2} 2[0-9]{3}"));
}

TEST(ChatTemplate, ComesFromAnyOfItsFiles) {
  const test::TempDir folder;
  test::WritePieceTokenizer(folder, test::kNoLeadingSpace);
  const auto load = [&] { return ChatTemplate::Load(Must(Tokenizer::Load(folder.path()))); };
  EXPECT_THAT(load(), Fails(absl::StatusCode::kNotFound, "no chat template"));
  folder.Write("chat_template.json", R"({"chat_template": "1"})");
  EXPECT_EQ(Must(Must(load())->Render({})).text, "1");
  folder.Write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": "0"},
      {"name": "default", "template": "2"}]})");
  EXPECT_EQ(Must(Must(load())->Render({})).text, "2");
  folder.Write("chat_template.jinja", "3\r\n");
  EXPECT_EQ(Must(Must(load())->Render({})).text, "3");
}

TEST(ChatTemplate, FailsClearly) {
  EXPECT_THAT(ChatTemplate::Compile(test::PieceTokenizer(), "{% if %}"), Fails(kInvalid, "Jinja"));
  EXPECT_THAT(Render(Sample("turns.jinja"), {{"user"}, {"user"}}), Fails(kInvalid, "take turns"));
  EXPECT_THAT(Render("", {{"user", "\xFF"}}), Fails(kInvalid, "UTF-8"));
  EXPECT_THAT(Render("", {}, {.variables_json = "[1]"}), Fails(kInvalid, "JSON object"));
  EXPECT_THAT(Render("{% for i in range(9999) %}{{ 'a' * 9999 }}{% endfor %}"),
              Fails(kInvalid, "the prompt is over"));
  EXPECT_THAT(
      Render("{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}"),
      Fails(kInvalid, "runs too long"));
  EXPECT_THAT(Render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
              Fails(kInvalid, "recursion"));
}

}  // namespace
}  // namespace parley::text
