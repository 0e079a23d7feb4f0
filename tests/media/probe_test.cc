// Each supported format is probed in audio_reader_test.cc, which makes the files.
#include "media/probe.h"

#include <random>
#include <string>

#include "audio_files.h"
#include "support/status.h"

namespace parley::media {
namespace {

TEST(Probe, TakesNoStretchOfSpeechForAFile) {
  const std::vector<int16_t> samples(Speech().begin(), Speech().end());
  const std::string_view bytes(reinterpret_cast<const char*>(samples.data()), 2 * samples.size());
  ASSERT_GT(bytes.size(), 100'000);
  for (size_t at = 0; at < bytes.size(); at += 31) {
    ASSERT_EQ(ProbeSignature(bytes.substr(at)), Signature::kNone) << at;
  }
}

// Constant samples repeat the sync words of MP3, AAC, AC-3 and MPEG-TS.
TEST(Probe, TakesNoConstantSignalForAFile) {
  for (const std::string sample : {"\xFF\xFF", "\xFF\xFB", "\xFF\xF1", "\x0B\x77", "GG", "free"}) {
    std::string bytes;
    while (bytes.size() < 4096) bytes += sample;
    EXPECT_EQ(ProbeSignature(bytes), Signature::kNone) << sample;
  }
  for (int value = 0; value < 1 << 16; ++value) {
    const std::vector<uint16_t> head(2, value);
    if (ProbeBytesNeeded(BytesOf(head)) != kSyncProbeBytes) continue;
    const std::vector<uint16_t> samples(kSyncProbeBytes / 2, value);
    EXPECT_EQ(ProbeSignature(BytesOf(samples)), Signature::kNone) << value;
  }
  EXPECT_EQ(ProbeSignature(std::string(4096, 0)), Signature::kNone);
}

// Quiet G.711 is mostly ASCII letters, as signatures are. Quiet 16-bit samples look like the small
// numbers of a header.
TEST(Probe, TakesNoQuietNoiseForAFile) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  for (int trial = 0; trial < 5000; ++trial) {
    std::string mulaw;
    std::string alaw;
    std::string linear;
    while (mulaw.size() < kSignatureProbeBytes) {
      const int level = random() % 32;
      const int sign = random() % 8 == 0 ? 0x80 : 0;  // an offset keeps most samples negative
      mulaw += static_cast<char>((0x7F - level) | sign);
      alaw += static_cast<char>((level ^ 0x55) | sign);
      const int sample = level / 8 - 1;
      linear += {static_cast<char>(sample), static_cast<char>(sample >> 8)};
    }
    for (const std::string& head : {mulaw, alaw, linear}) {
      ASSERT_EQ(ProbeSignature(head), Signature::kNone) << testing::PrintToString(head);
    }
  }
}

TEST(Probe, AStreamKeepsShortChunksUntilItIsFlushed) {
  StreamProbe probe;
  std::string chunk;
  EXPECT_EQ(probe.Add(chunk, true), std::nullopt);
  chunk = "ab";
  EXPECT_EQ(probe.Add(chunk, false), std::nullopt);
  EXPECT_EQ(chunk, "");
  chunk = "cd";
  EXPECT_EQ(probe.Add(chunk, true), Signature::kNone);
  EXPECT_EQ(chunk, "abcd");
}

}  // namespace
}  // namespace parley::media
