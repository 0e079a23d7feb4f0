#include "chat/tool_call_parser.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>
#include <string_view>

namespace parley {
namespace {

const CallSyntax kTagged{.names = {"get", "get_time"}};
const CallSyntax kBare{.format = ToolFormat::kBareJson, .names = {"get"}, .after_text = false};

// The text, then each call as |NAME ARGUMENTS, and a ! if the calls are whole.
std::string Parse(const CallSyntax& syntax, std::string_view answer, size_t step = 1) {
  ToolCallParser parser(syntax);
  std::string text;
  std::string calls;
  int count = 0;
  for (size_t at = 0; at < answer.size(); at += step) {
    parser.Feed(answer.substr(at, step));
    text += parser.TakeText();
    for (const CallPiece& piece : parser.TakeCalls()) {
      if (!piece.name.empty()) {
        calls += "|" + piece.name + " ";
        ++count;
      }
      EXPECT_EQ(piece.index, count - 1);
      calls += piece.arguments;
    }
  }
  parser.Finish();
  return text + parser.TakeText() + calls + (parser.called() ? "!" : "");
}

TEST(ToolCallParserTest, PartsTaggedCallsFromText) {
  const std::string two =
      "Wait. \n<tool_call>\n"
      R"({"name": "get_time", "arguments": {"a": {"b": "}\"</tool_call>\\"}}})"
      "\n</tool_call>\n"
      R"(<tool_call>{"name":"get","arguments":{}}</tool_call>)"
      "\n";
  const std::string first = R"(Wait.|get_time {"a": {"b": "}\"</tool_call>\\"}})";
  EXPECT_EQ(Parse(kTagged, two), first + "|get {}!");
  EXPECT_EQ(Parse({.names = kTagged.names, .parallel = false}, two), first + "!");
}

TEST(ToolCallParserTest, ReadsLlamasCallsOnlyAtTheStart) {
  const std::string call = R"({"name": "get", "parameters": {"a": 1}})";
  EXPECT_EQ(Parse(kBare, " " + call + "; " + call), R"(|get {"a": 1}|get {"a": 1}!)");
  EXPECT_EQ(Parse(kBare, R"({"type": "function", )" + call.substr(1)), R"(|get {"a": 1}!)");
  EXPECT_EQ(Parse(kBare, "Write " + call), "Write " + call);
}

TEST(ToolCallParserTest, KeepsWhatIsNoCallAsText) {
  for (const std::string& text :
       {std::string(R"(<tool_call>{"name": "other", "arguments": {}}</tool_call>)"),
        std::string(R"({"name": "get", "age": 3})"), std::string("a < b \n"),
        std::string("<tool_call>\n{\"na"), std::string(2000, ' ')}) {
    EXPECT_EQ(Parse(kTagged, text), text);
    EXPECT_EQ(Parse(kBare, text), text);
  }
}

TEST(ToolCallParserTest, ACallThatIsCutShortIsNotWhole) {
  EXPECT_EQ(Parse(kBare, R"({"name": "get", "parameters": {"a": "})"), R"(|get {"a": "})");
}

TEST(ToolCallParserTest, TheResultDoesNotDependOnTheCuts) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"<tool_call>", "</tool_call>", R"({"name": "get", "arguments": {)", "{", "}", "}}", "\"",
       "\\", " ", "\n", ";", "<tool", "é"});
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the same cases on each run
  int with_calls = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string answer;
    for (size_t left = random() % 16; left > 0; --left) answer += kWords[random() % kWords.size()];
    for (const CallSyntax* syntax : {&kTagged, &kBare}) {
      const std::string parsed = Parse(*syntax, answer);
      ASSERT_EQ(Parse(*syntax, answer, 2 + random() % 40), parsed) << answer;
      if (parsed.find('|') == std::string::npos) {
        ASSERT_EQ(parsed, answer);
      } else {
        ++with_calls;
      }
    }
  }
  EXPECT_GT(with_calls, 100);
}

}  // namespace
}  // namespace parley
