// Each supported format is probed in audio_reader_test.cc, which makes the files.
#include "media/probe.h"

#include <string>

#include "media/audio_reader.h"
#include "support/status.h"

namespace parley::media {
namespace {

using test::Must;

TEST(Probe, TakesNoStretchOfSpeechForAFile) {
  const std::vector<float> speech =
      Must(Must(AudioReader::OpenFile("examples/sample.flac")).ReadMixed(1 << 20));
  const std::vector<int16_t> samples(speech.begin(), speech.end());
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
  EXPECT_EQ(ProbeSignature(std::string(4096, 0)), Signature::kNone);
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
