#include "parley/audio.h"

#include <cmath>
#include <numbers>

#include "parley/subtitles.h"
#include "parley/transcribe.h"
#include "support/status.h"

namespace parley {
namespace {

using test::Fails;
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

Audio Tone() {
  Audio tone{.sample_rate = 22050};
  for (int i = 0; i < 5 * tone.sample_rate; ++i) {
    tone.samples.push_back(10000 * std::sin(2 * std::numbers::pi * 440 * i / tone.sample_rate));
  }
  return tone;
}

TEST(Audio, EachFormatKeepsTheLengthAndTheLevel) {
  for (const char* format : {"wav", "mp3", "opus", "ogg", "flac", "aac", "M4A"}) {
    SCOPED_TRACE(format);
    const auto file = EncodeAudio(Tone(), format);
    ASSERT_EQ(file.status(), absl::OkStatus());
    const auto audio = ReadAudio(Recording::Bytes(*file), {}, 8000);
    ASSERT_EQ(audio.status(), absl::OkStatus());
    EXPECT_EQ(audio->sample_rate, 8000);
    EXPECT_NEAR(audio->samples.size(), 40000, 800);
    EXPECT_THAT(audio->warnings, ::testing::IsEmpty());
    double energy = 0;
    for (const float sample : audio->samples) energy += sample * sample;
    EXPECT_NEAR(std::sqrt(2 * energy / 40000), 10000, 600);
  }
}

TEST(Audio, BadInputIsRefused) {
  EXPECT_THAT(EncodeAudio(Tone(), "txt").status(), Fails(kInvalid, ".mp3"));
  EXPECT_THAT(EncodeAudio({8000, {NAN}}, "wav").status(), Fails(kInvalid, "finite"));
  EXPECT_THAT(EncodeAudio({0, {}}, "wav").status(), Fails(kInvalid, "sample rate"));
  EXPECT_THAT(ReadAudio(Recording::Bytes("text")).status(), Fails(kInvalid, "the audio: "));
  EXPECT_THAT(ReadAudio(Recording::Samples(Tone()), {}, 5).status(), Fails(kInvalid, "5 Hz"));
}

TEST(Transcription, JoinsSegmentsAndWritesTheirSubtitles) {
  Transcription whole{.duration = 9};
  whole.Add({{.text = "Hello.", .words = {{"Hello.", 1, 2.5}}, .language = "en"}});
  whole.Add({});
  whole.Add({{.text = "好", .words = {{.text = "好", .start = 7, .end = 8, .attached = true}}}});
  EXPECT_EQ(whole.text, "Hello.好");
  EXPECT_EQ(whole.language, "en");
  EXPECT_EQ(WriteSubtitles(whole, SubtitleFormat::kSrt).value(),
            "1\n00:00:01,000 --> 00:00:02,500\nHello.\n\n2\n00:00:07,000 --> 00:00:08,000\n好\n\n");
  EXPECT_THAT(WriteSubtitles(whole, SubtitleFormat::kVtt, {.max_lines = 0}).status(),
              Fails(kInvalid, "max_lines"));
  whole.segments[1].words[0].end = NAN;
  EXPECT_THAT(WriteSubtitles(whole, SubtitleFormat::kVtt).status(), Fails(kInvalid, "nan"));
}

}  // namespace
}  // namespace parley
