// The encoded audio comes from the ffmpeg program.
#include "media/encoding_check.h"

#include <cmath>
#include <numbers>

#include "audio_files.h"
#include "support/random.h"

namespace parley::media {
namespace {

using enum PcmEncoding;
using test::Fails;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

absl::Status Check(std::string_view bytes, PcmEncoding declared, size_t step = 3201) {
  EncodingCheck check({declared, 16000});
  for (; bytes.size() > step; bytes.remove_prefix(step)) {
    check.Add(bytes.substr(0, step), false).IgnoreError();  // the last call repeats it
  }
  return check.Add(bytes, true);
}

std::string SpeechAs(const std::string& format) {
  return Encoded("-i examples/sample.flac -t 3 " + format);
}

TEST(EncodingCheck, NamesAFile) {
  for (const auto& [format, name] : std::vector<std::pair<std::string, std::string>>{
           {"-c:a libopus -f webm", "WebM"},
           {"-f flac", "FLAC"},
           {"-c:a libopus -f ogg", "Ogg"},
           {"-f mp4", "MP4"},
           {"-f mp3", "MP3"},
           {"-id3v2_version 0 -f mp3", "MP3"},
           {"-id3v2_version 0 -write_xing 0 -ar 32000 -b:a 320k -f mp3", "MP3"},
           {"-f adts", "AAC"},
           {"-f ac3", "AC3"},
           {"-f mpegts", "MPEGTS"}}) {
    const std::string bytes = SpeechAs(format);
    for (const PcmEncoding declared : {kS16, kF32, kMulaw}) {
      for (const size_t step : {1, 3201, 1 << 20}) {
        EXPECT_THAT(Check(bytes, declared, step), Fails(kInvalid, "is " + name)) << format;
      }
    }
  }
}

TEST(EncodingCheck, NamesOtherSamples) {
  struct Case {
    std::string format;
    PcmEncoding declared;
    std::string name;
  };
  for (const auto& [format, declared, name] :
       std::vector<Case>{{"-f f32le", kS16, "pcm_f32le"},
                         {"-ar 48000 -af volume=0.01,adelay=1500 -f f32le", kS16, "pcm_f32le"},
                         {"-ar 8000 -f f32le", kS16, "pcm_f32le"},
                         {"-af volume=32768 -f f32le", kS16, "pcm_f32le"},
                         {"-f f32le", kS32, "pcm_f32le"},
                         {"-f f32le", kMulaw, "pcm_f32le"},
                         {"-f s16be", kS16, "pcm_s16be"},
                         {"-ar 8000 -f mulaw", kS16, "mulaw"},
                         {"-ar 8000 -f alaw", kS16, "alaw"},
                         {"-f u8", kS16, "pcm_u8"},
                         {"-ar 8000 -f s16le", kMulaw, "pcm_s16le"}}) {
    EXPECT_THAT(Check(SpeechAs(format), declared), Fails(kInvalid, "looks like " + name)) << format;
  }
}

TEST(EncodingCheck, WarnsOfCompressedAudioThatLacksItsStart) {
  for (const auto& [format, warns] :
       {std::pair("-c:a libopus -f ogg", true), {"-f s16le", false}}) {
    EncodingCheck check({kS16, 16000});
    EXPECT_TRUE(check.Add(SpeechAs(format).substr(1000), true).ok());
    EXPECT_EQ(check.warning().has_value(), warns) << format;
  }
}

TEST(EncodingCheck, LeavesAWavFileToItsHeader) {
  EXPECT_TRUE(Check(SpeechAs("-c:a pcm_f32le -f wav"), kS16).ok());
}

// Clips within ±1 of speech, noise, tones, square waves and silence, alone and mixed, from barely
// audible to clipped, some with an offset or with the few levels of 8 bits.
std::vector<float> RandomClips(int count, size_t length) {
  test::Random random(7);
  const auto level = [&](double most_db) {
    return random.Flip() ? 0 : std::pow(10, (most_db - 80 * std::pow(random.Real(0, 1), 2)) / 20);
  };
  std::vector<float> samples;
  for (int clip = 0; clip < count; ++clip) {
    const double speech = level(30) / 32768, noise = level(0), tone = level(3);
    const double square = random.Int(1, 8) == 1 ? 0.5 : level(0) * random.Flip();
    const double offset = random.Int(1, 4) == 1 ? random.Real(-0.6, 0.6) : 0;
    const double step =
        2 * std::numbers::pi / (random.Flip() ? 2 << random.Int(0, 4) : random.Real(2, 300));
    const double ceiling = random.Flip() ? 1 : random.Real(0.3, 1);
    const bool coarse = random.Int(1, 6) == 1;
    const size_t start = random.Int(0, Speech().size() - length);
    for (size_t i = 0; i < length; ++i) {
      const double wave = std::sin(step * i);
      double x = speech * Speech()[start + i] + noise * random.Real(-1, 1) + tone * wave +
                 std::copysign(square, wave) + offset;
      if (coarse) x = std::round(x * 128) / 128;
      samples.push_back(std::clamp(x, -1.0, 1.0) * ceiling);
    }
  }
  return samples;
}

TEST(EncodingCheck, NeverRefusesTrueSamples) {
  constexpr int kClips = 500;
  const test::TempDir dir;
  const std::string clips = dir.Write("clips", BytesOf(RandomClips(kClips, 9000)));
  for (const auto& [format, encoding] :
       std::vector<std::pair<std::string, PcmEncoding>>{{"s16le", kS16},
                                                        {"s24le", kS24},
                                                        {"s32le", kS32},
                                                        {"f32le", kF32},
                                                        {"mulaw", kMulaw},
                                                        {"alaw", kAlaw},
                                                        {"u8", kU8}}) {
    const std::string bytes = Encoded(absl::StrCat("-f f32le -i ", clips, " -f ", format));
    const size_t size = bytes.size() / kClips;
    ASSERT_EQ(size, 9000 * FrameBytes({encoding}));
    for (int clip = 0; clip < kClips; ++clip) {
      EXPECT_EQ(Check(bytes.substr(clip * size, size), encoding), absl::OkStatus()) << clip;
    }
  }
}

}  // namespace
}  // namespace parley::media
