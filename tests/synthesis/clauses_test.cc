#include "synthesis/clauses.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/utf8.h"
#include "support/random.h"

namespace parley::synthesis {
namespace {

// The text with a bar after each clause that has ended.
std::string Barred(std::string_view text, bool last) {
  std::string barred;
  while (const auto clause = FirstClause(text, last)) {
    absl::StrAppend(&barred, text.substr(0, clause->bytes), "|");
    text.remove_prefix(clause->bytes);
  }
  return absl::StrCat(barred, text);
}

std::string Bare(std::string text) {
  std::erase(text, '|');
  return text;
}

TEST(Clauses, EndAtPunctuationButNotWithinNumbersOrNamesHoweverTheTextArrives) {
  for (const std::string barred : {
           "Well,| it is 3.5 or 1,000.| Really?| Yes:| at 10:45;| no later!|",
           "Dr. Who met J. K. Rowling in the U.S. Senate,| e.g. on Jan. 5.|",
           "So did I.| No.| Never.|",
           "See example.com or http://example.com/a.html today.| It has approx. five pages.|",
           "Pens,| ink,| etc.,| and paper...| Then \"go.\"| Now|",
           "A title\n|\nA line that\nwraps\n|- an item|",
           "你好，|世界。|好|",
           "... !!! so —| what|",
       }) {
    const std::string text = Bare(barred);
    EXPECT_EQ(Barred(text, true), barred);
    std::string arrived;
    std::string pending;
    std::string bytes;
    for (const char byte : text) {
      MoveCharacters(bytes += byte, pending);
      arrived += Barred(pending, false).substr(0, Barred(pending, false).rfind('|') + 1);
      pending.erase(0, SpeakableBytes(pending));
    }
    EXPECT_EQ(arrived + Barred(pending, true), barred);
  }
}

TEST(Clauses, EndAsEarlyAsIsSafe) {
  for (const std::string barred : {"Sure,|", "Hello!|", "Why?|", "It is done.| ", "It is 3.", "1,",
                                   "It is done.", "Ask Dr. ", "Take No. ", "A line\n", "http:"}) {
    EXPECT_EQ(Barred(Bare(barred), false), barred);
  }
}

TEST(Clauses, OfAnyTextAreBoundedAndWholeCharacters) {
  const std::vector<std::string> parts = {"a", "word ", " ", ".",  ",", "\n",
                                          "é", "語",    "3", "\"", "…", "Dr"};
  test::Random random(1);
  for (int round = 0; round < 300; ++round) {
    std::string text;
    for (int i = random.Int(1, 12); i > 0; --i) {
      const std::string& part = parts[random.Int(0, static_cast<int>(parts.size()) - 1)];
      for (int n = random.Flip() ? 1 : random.Int(1, 300); n > 0; --n) text += part;
    }
    EXPECT_LE(text.size() - SpeakableBytes(text), 2 * kMaxClauseBytes);
    for (std::string_view rest = text; !rest.empty();) {
      const size_t bytes = FirstClause(rest, true).value_or(Clause()).bytes;
      ASSERT_GT(bytes, 0);
      ASSERT_LE(bytes, kMaxClauseBytes + 8);
      ASSERT_TRUE(IsUtf8(rest.substr(0, bytes)));
      rest.remove_prefix(bytes);
    }
  }
}

}  // namespace
}  // namespace parley::synthesis
