// What counts as a word, and what is read aloud.
#include <gmock/gmock.h>

#include <map>

#include "support/random.h"
#include "voice/speakable.h"
#include "voice/spoken_words.h"
#include "voice/user_turn.h"

namespace parley::test {
namespace {

TEST(SpokenWords, NoiseIsNoWordAndChineseNeedsNoSpaces) {
  EXPECT_EQ(voice::CountWords(" [unk] <noise> (door slams) ... ♪ 。"), 0);
  EXPECT_EQ(voice::CountWords("It's über [unk] (so"), 3);
  EXPECT_EQ(voice::CountWords("你好，世界。"), 4);
  std::string turn;
  for (const char* utterance : {" Hello.", "[unk]", "you", "你好。", "世界"}) {
    voice::AppendUtterance(utterance, turn);
  }
  EXPECT_EQ(turn, "Hello. you你好。世界");
}

TEST(SpokenWords, FillersDoNotCountButShortAnswersDo) {
  for (const char* filler :
       {"Mm-hmm.", "uh huh", "Hmmm, uh-huh!", "mhm", "them them", "嗯", "[noise]"}) {
    EXPECT_EQ(voice::CountWordsButFillers(filler), 0) << filler;
  }
  for (const char* word : {"Stop.", "yes", "oh no", "Um, okay?", "me", "hi"}) {
    EXPECT_EQ(voice::CountWordsButFillers(word), 1) << word;
  }
}

TEST(UserTurn, ADoubtfulWordTakesTheFloorOnlyIfItObjects) {
  const auto takes_floor = [](const std::string& word, float confidence) {
    std::vector<Transcript> heard(1);
    heard[0].final = true;
    heard[0].text = word;
    heard[0].words = {{.text = word, .confidence = confidence}};
    voice::UserTurn turn;
    turn.Hear(heard);
    return turn.TakesFloor(2);
  };
  EXPECT_FALSE(takes_floor("off", 0.4F));
  EXPECT_TRUE(takes_floor("off", 0.9F));
  EXPECT_TRUE(takes_floor("stop", 0.4F));
}

TEST(SpokenWords, ACutKeepsWholeWords) {
  EXPECT_EQ(voice::WholeWords("über alles", 3), "");
  EXPECT_EQ(voice::WholeWords("über alles", 5), "über");
  EXPECT_EQ(voice::WholeWords("über alles", 10), "über");
  EXPECT_EQ(voice::WholeWords("über alles", 11), "über alles");
  EXPECT_EQ(voice::WholeWords("你好世界", 7), "你好");
}

const std::map<std::string, std::string>& Readings() {
  static const std::map<std::string, std::string> readings = {
      {"It is **very** _cold_, ~~not~~ `warm`.", "It is very cold, not warm."},
      {"# Plan\n\n- Pack\n* Go!\n> Rest", "Plan.\nPack.\nGo!\nRest"},
      {"1. **Boil** it\n2. Eat", "1. Boil it.\n2. Eat"},
      {"Run:\n```sh\nrm *\n```\nDone.", "Run:\nDone."},
      {"See [the map](https://example.org/a_b).", "See the map."},
      {"| a | b |\n|---|---|\n| 1 | 2 |", "a , b ,\n1 , 2 ,"},
      {"Hi<br>you 😀❤️\n---\nBye", "Hi you .\nBye"},
      {"-5 °C, 2 * 3, 2*3, a < b, ~5 and snake_case",
       "-5 °C, 2 * 3, 2*3, a < b, ~5 and snake case"},
      {"If a<b then stop", "If a<b then stop"},
      {"你好，**世界**。", "你好，世界。"}};
  return readings;
}

TEST(Speakable, LeavesOutMarkdownAndKeepsSigns) {
  for (const auto& [written, spoken] : Readings()) {
    EXPECT_EQ(voice::Speakable().Add(written, true), spoken);
  }
}

TEST(Speakable, DoesNotWaitForTheEndOfALine) {
  EXPECT_EQ(voice::Speakable().Add("- **Yes**, it is", false), "Yes, it is");
}

TEST(Speakable, RandomTextsGiveTheSameSpeechHoweverTheyAreCut) {
  const std::vector<std::string> pieces = {"*", "**", "_", "`", "```", "\n", " ",  "a",
                                           "7", "é",  "[", "]", "(",   ")",  "<",  ">",
                                           "|", "-",  "#", "~", "!",   "\\", "😀", "."};
  for (unsigned seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    voice::Speakable streamed;
    std::string written;
    std::string spoken;
    for (int count = random.Int(0, 30); count > 0; --count) {
      const std::string& piece = pieces[random.Int(0, std::ssize(pieces) - 1)];
      written += piece;
      spoken += streamed.Add(piece, false);
    }
    spoken += streamed.Add("", true);
    ASSERT_EQ(spoken, voice::Speakable().Add(written, true)) << written;
    for (size_t bytes = 0; bytes < spoken.size(); ++bytes) {
      ASSERT_LE(streamed.WrittenBytes(bytes), streamed.WrittenBytes(bytes + 1));
    }
    ASSERT_EQ(streamed.WrittenBytes(spoken.size()), written.size());
  }
}

}  // namespace
}  // namespace parley::test
