// Timestamps, sound tracks and joined files, in files that the ffmpeg program makes.
#include <cmath>

#include "audio_files.h"
#include "media/timeline.h"
#include "support/random.h"

namespace parley::media {
namespace {

using test::Fails;
using test::Must;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
const std::string kPicture = "-f lavfi -i color=d=12:s=16x16:r=25 ";
// Two beeps, at 0.5 s and at 2.5 s.
const std::string kBeeps =
    "-f lavfi -i \"aevalsrc='sin(3000*t)/2*between(mod(t,2),0.5,1)':d=3.5:s=48000\" ";

// The times at which sound begins after a pause.
std::vector<double> Onsets(const Audio& audio) {
  std::vector<double> onsets;
  double last = -1;
  for (size_t i = 0; i < audio.samples.size(); ++i) {
    if (std::abs(audio.samples[i]) < 5000) continue;
    const double now = 1.0 * i / audio.sample_rate;
    if (now - std::exchange(last, now) > 0.2) onsets.push_back(now);
  }
  return onsets;
}

auto At(double seconds, double tolerance = 0.06) { return DoubleNear(seconds, tolerance); }

// Moves the packets from 1.5 s on.
std::string Shift(double seconds) {
  return absl::StrCat("-bsf:a \"setts=ts='TS+gte((TS-STARTPTS)*TB,1.5)*", seconds, "/TB'\" ");
}

class EachContainer : public ::testing::TestWithParam<const char*> {};

TEST_P(EachContainer, KeepsALateStartAndAGap) {
  const test::TempDir dir;
  const auto file =
      Ffmpeg(dir, absl::StrCat(kPicture, "-itsoffset 4 ", kBeeps, Shift(3), GetParam()));
  const Audio audio = Must(Drain(AudioReader::OpenFile(file)));
  EXPECT_THAT(Onsets(audio), ElementsAre(At(4.5), At(9.5)));
  EXPECT_THAT(audio.warnings, IsEmpty());
  EXPECT_TRUE(Must(ThroughPipe(file)).samples == audio.samples);
}

INSTANTIATE_TEST_SUITE_P(
    Timestamps, EachContainer,
    ::testing::Values("-c:v mpeg4 -c:a aac -f mp4", "-c:v mpeg4 -c:a libopus -f matroska",
                      "-c:v mpeg4 -c:a flac -f matroska", "-c:v flv -c:a aac -f flv",
                      "-c:v mpeg2video -c:a mp2 -output_ts_offset 5000 -f mpegts",
                      // The clock's 33 bits wrap at 95,443.7 s, which is within the gap.
                      "-c:v mpeg2video -c:a mp2 -output_ts_offset 95436 -f mpegts"));

TEST(Timestamps, CountFromTheStartOfSoundThatIsAlone) {
  for (const char* format : {"-f mpegts", "-c:a flac -f matroska", "-c:a libopus -f ogg"}) {
    const Audio audio = Must(FromBytes(Encoded(kBeeps + "-output_ts_offset 900 " + format)));
    EXPECT_THAT(Onsets(audio), ElementsAre(At(0.5), At(2.5))) << format;
  }
}

TEST(Timestamps, TakeNeitherPrimingNorRoundingForAGap) {
  for (const char* format : {"-ar 8000 -c:a aac -f mp4", "-ar 44100 -c:a libvorbis -f matroska",
                             "-ar 8000 -c:a libmp3lame -f matroska"}) {
    const Audio audio = Must(FromBytes(Encoded(kPicture + kBeeps + "-c:v mpeg4 " + format)));
    EXPECT_THAT(Onsets(audio), ElementsAre(At(0.5, 0.015), At(2.5, 0.015))) << format;
  }
}

TEST(Timestamps, ThatGoBackLoseNoSound) {
  const std::string part = Encoded(kBeeps + Shift(3) + "-c:a flac -f matroska");
  EXPECT_THAT(Onsets(Must(FromBytes(part + part))), ElementsAre(At(0.5), At(5.5), At(7), At(12)));
}

TEST(Timestamps, PastTheLimitAreLeftOutWithAWarning) {
  const Audio audio = Must(FromBytes(Encoded(kBeeps + Shift(360000) + "-c:a flac -f matroska")));
  EXPECT_THAT(Onsets(audio), ElementsAre(At(0.5), At(2.5)));
  EXPECT_THAT(audio.warnings, ElementsAre(HasSubstr("skip 360000.00 s")));
}

TEST(Timeline, LimitsTheSumOfGapsByTheFilesSize) {
  for (const auto& [bytes, gaps] : {std::pair(1000, 3), std::pair(2'000'000, 5)}) {
    Timeline timeline;
    double now = 0;
    for (int i = 1; i < 100; ++i) now += timeline.GapBefore(i * 1000, now, bytes);
    EXPECT_EQ(now, gaps * 1000);
    EXPECT_TRUE(timeline.warning());
  }
}

TEST(Timeline, FillsGapsButDoesNotDriftWithJitter) {
  test::Random random(1);
  Timeline timeline;
  double due = 0;
  double now = 0;
  for (int packet = 0; packet < 100'000; ++packet, due += 0.02, now += 0.02) {
    const bool lost = random.Int(1, 1000) == 1;
    if (lost) due += 0.2 + random.Int(0, 9);
    const double gap = timeline.GapBefore(due + random.Real(-0.04, 0.04), now, 0);
    ASSERT_EQ(gap > 0, lost);
    now += gap;
    ASSERT_NEAR(now, due, 0.041);
  }
}

// The first is the main track.
std::string WithTracks(const std::string& first, const char* format) {
  return Encoded(absl::StrCat("-f lavfi -i ", first, " ", kBeeps, "-map 0 -map 1 ", format));
}

TEST(Tracks, TheOneWithSoundIsTaken) {
  const test::TempDir dir;
  for (const char* format :
       {"-f mp4", "-c:a flac -f matroska", "-f mpegts", "-c:a libopus -f ogg"}) {
    SCOPED_TRACE(format);
    const std::string bytes = WithTracks("anoisesrc=d=3:a=0.0002", format);
    for (const Audio& audio : {Must(FromBytes(bytes)), Must(ThroughPipe(dir.Write("a", bytes)))}) {
      EXPECT_THAT(Onsets(audio), ElementsAre(At(0.5), At(2.5)));
      EXPECT_THAT(audio.warnings, ElementsAre(HasSubstr("track 2 was taken, since")));
    }
  }
}

TEST(Tracks, TheMainOneIsKeptIfItHasSoundHoweverLate) {
  const std::string bytes =
      WithTracks("\"aevalsrc='sin(3000*t)*gte(t,20)':d=21:s=8000\"", "-f mp4");
  const Audio audio = Must(FromBytes(bytes));
  EXPECT_THAT(Onsets(audio), ElementsAre(At(20)));
  EXPECT_THAT(audio.warnings, ElementsAre("clip: it has 2 sound tracks; track 1 was taken"));
}

TEST(Tracks, CanBeNamed) {
  const std::string bytes = WithTracks("anullsrc=d=1", "-f mp4");
  const auto read = [](const std::string& file, int track) {
    return Drain(AudioReader::OpenBytes(file, "clip", {.track = track}));
  };
  EXPECT_THAT(Onsets(Must(read(bytes, 1))), IsEmpty());
  EXPECT_THAT(Onsets(Must(read(bytes, 2))), ElementsAre(At(0.5), At(2.5)));
  EXPECT_THAT(Must(read(bytes, 2)).warnings, IsEmpty());
  EXPECT_THAT(read(bytes, 3), Fails(kInvalid, "no track 3; its sound tracks are 1 to 2"));
  EXPECT_THAT(read(Encoded(kBeeps + "-f wav"), 2), Fails(kInvalid, "only sound track is 1"));
}

using TwoFormats = std::pair<const char*, const char*>;
class EachJoin : public ::testing::TestWithParam<TwoFormats> {};

TEST_P(EachJoin, GivesAllOfTheAudioAndNoWarning) {
  const test::TempDir dir;
  const std::string first = Encoded(kBeeps + GetParam().first);
  const std::string second = Encoded(kBeeps + GetParam().second);
  const std::string bytes = first + second + first;
  for (const Audio& audio : {Must(FromBytes(bytes)), Must(ThroughPipe(dir.Write("a", bytes)))}) {
    EXPECT_THAT(Onsets(audio), ElementsAre(At(0.5), At(2.5), At(4, 0.15), At(6, 0.15), At(7.5, 0.2),
                                           At(9.5, 0.2)));
    EXPECT_THAT(audio.warnings, IsEmpty());
  }
  const Audio cut = Must(FromBytes(first + second.substr(0, 50)));
  EXPECT_THAT(Onsets(cut), ElementsAre(At(0.5), At(2.5)));
}

INSTANTIATE_TEST_SUITE_P(
    Joins, EachJoin,
    ::testing::Values(
        TwoFormats{"-f mp3", "-f mp3"},
        TwoFormats{"-id3v2_version 0 -write_id3v1 1 -f mp3", "-id3v2_version 0 -f mp3"},
        TwoFormats{"-write_id3v1 1 -metadata title=a -f mp3",
                   "-f lavfi -i testsrc=d=1:r=1 -c:v mjpeg -ar 22050 -ac 2 -f mp3"},
        TwoFormats{"-ar 16000 -c:a libvorbis -f ogg", "-ar 44100 -ac 2 -c:a libvorbis -f ogg"},
        TwoFormats{"-c:a libopus -f ogg",
                   "-af \"pan=stereo|c0=c0|c1=-1*c0\" -c:a libvorbis -f ogg"},
        TwoFormats{"-write_id3v2 1 -f adts", "-write_id3v2 1 -f adts"},
        TwoFormats{"-ar 16000 -f flac", "-ac 2 -f flac"},
        TwoFormats{"-ar 16000 -f wav", "-ac 2 -f wav"}));

TEST(Joins, AreFoundWhereverAReadEnds) {
  const std::string ogg = Encoded("-f lavfi -i sine=d=0.1 -c:a libvorbis -f ogg");
  const auto source = ByteSource::FromBytes(ogg + ogg);
  for (size_t step = 1; step < 40; ++step) {
    FilePart part(*source, 0);
    std::string read;
    for (std::string piece; !(piece = part.Peek(read.size(), step)).empty();) read += piece;
    ASSERT_TRUE(read == ogg) << step;
    EXPECT_EQ(part.FindNext(), ogg.size());
  }
}

TEST(Joins, DoNotHideThatAPartIsCutOff) {
  for (const char* format : {"-f mp3", "-c:a libvorbis -f ogg"}) {
    const std::string file = Encoded(absl::StrCat("-i examples/sample.flac ", format));
    const Audio audio = Must(FromBytes(file.substr(0, file.size() / 2) + file));
    EXPECT_GT(audio.samples.size(), 10 * 16000) << format;
    EXPECT_THAT(audio.warnings, ElementsAre(HasSubstr("truncated"))) << format;
  }
}

}  // namespace
}  // namespace parley::media
