#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/bench/token_meter.h"
#include "cli/common/terminal_text.h"
#include "support/random.h"

namespace parley::cli {
namespace {

using namespace std::chrono_literals;

TEST(TerminalText, SpellsOutWhatCouldDriveATerminal) {
  EXPECT_EQ(TerminalText("a\tb\r\né 猫"), "a\tb\né 猫");
  EXPECT_EQ(TerminalText("\x1b]0;x\a\b\x7f"), R"(\u001b]0;x\u0007\u0008\u007f)");
  EXPECT_EQ(TerminalText("\xc2\x9b\xe2\x81\xa9"), R"(\u009b\u2069)");
  EXPECT_EQ(TerminalText("\x9bJ\xc2"), "\uFFFDJ\uFFFD");
}

TEST(TerminalText, LeavesNothingToEscapeHoweverTheBytesAreSplit) {
  test::Random random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string shown;
    for (int piece = 0; piece < 4; ++piece) {
      std::string bytes(random.Int(0, 3), '\0');
      for (char& byte : bytes) byte = "\xc2\x9b\x1b\xe2\x80\xae\r-"[random.Int(0, 7)];
      shown += TerminalText(bytes);
    }
    for (const char* control : {"\x1b", "\r", "\xc2\x9b", "\xc2\x80"}) {
      ASSERT_THAT(shown, testing::Not(testing::HasSubstr(control)));
    }
    ASSERT_EQ(TerminalText(shown), shown);
  }
}

TEST(TokenMeter, CountsOnlyWithinItsWindowAndSharesAWaitAmongTokens) {
  const Clock::Time zero;
  TokenMeter meter{.from = zero + 100ms, .until = zero + 200ms};
  TokenMeter::Progress early{.latest = zero};
  meter.Add(early, 1, false, zero + 90ms);
  meter.Add(early, 3, false, zero + 120ms);
  meter.Add(early, 0, true, zero + 121ms);
  TokenMeter::Progress late{.latest = zero + 121ms};
  meter.Add(late, 1, false, zero + 171ms);
  meter.Add(late, 5, true, zero + 200ms);
  EXPECT_EQ(meter.tokens, 4);
  EXPECT_EQ(meter.answers, 1);
  EXPECT_EQ(meter.first_token.count(), 1);
  EXPECT_EQ(meter.first_token.PercentileMs(50), 50);
  EXPECT_EQ(meter.between_tokens.count(), 3);
  EXPECT_EQ(meter.between_tokens.PercentileMs(100), 10);
}

}  // namespace
}  // namespace parley::cli
