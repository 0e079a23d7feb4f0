// The references are the ffmpeg program, the manifest of the test data, and WAV files made here.
#include "media/audio_reader.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "audio_files.h"
#include "base/files.h"
#include "base/text_lines.h"
#include "media/probe.h"
#include "support/status.h"
#include "support/temp_dir.h"

namespace parley::media {
namespace {

namespace fs = std::filesystem;
using test::Fails;
using test::Must;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

template <typename Sample = int16_t>
std::string Wav(uint32_t rate, uint16_t channels, const std::vector<Sample>& samples,
                std::optional<uint32_t> declared = std::nullopt) {
  const uint32_t length = declared.value_or(samples.size() * sizeof(Sample));
  const uint16_t block = channels * sizeof(Sample);
  const uint16_t encoding = std::is_integral_v<Sample> ? 1 : 3;
  return absl::StrCat("RIFF", BytesOf<uint32_t>({std::max(length, length + 36)}), "WAVEfmt ",
                      BytesOf<uint32_t>({16}), BytesOf<uint16_t>({encoding, channels}),
                      BytesOf<uint32_t>({rate, rate * block}),
                      BytesOf<uint16_t>({block, 8 * sizeof(Sample)}), "data",
                      BytesOf<uint32_t>({length}), BytesOf(samples));
}

TEST(AudioReader, MixesOrSeparatesChannelsInTheSixteenBitRange) {
  const std::string wav = Wav(8000, 2, {100, 300, -32768, 32766, 7, 7});
  EXPECT_THAT(Must(FromBytes(wav)).samples, ElementsAre(200, -1, 7));
  AudioReader reader = Must(AudioReader::OpenBytes(wav, "clip"));
  EXPECT_THAT(Must(reader.ReadSeparate(2)),
              ElementsAre(ElementsAre(100, -32768), ElementsAre(300, 32766)));
  EXPECT_THAT(Must(reader.ReadSeparate(2)), ElementsAre(ElementsAre(7), ElementsAre(7)));
  EXPECT_TRUE(reader.ended());
}

TEST(AudioReader, NamesTheRangeOfRawFloatsThatAreNotFinite) {
  const test::TempDir dir;
  const fs::path file = dir.path() / "raw";
  ASSERT_TRUE(WriteFileAtomically(file, BytesOf<float>({0, 1e38F, NAN})).ok());
  EXPECT_THAT(Drain(AudioReader::OpenFile(file, {.raw = PcmFormat{PcmEncoding::kF32, 8000}})),
              Fails(kInvalid, "floats must lie within ±1"));
}

TEST(AudioReader, ReadsToTheEndWhenTheLengthWasNeverFilledIn) {
  for (const uint32_t placeholder : {0U, 0x7ffff000U, 0x7fffffffU, 0x80000000U, 0xffffffffU}) {
    const Audio audio = Must(FromBytes(Wav(8000, 1, {1, 2, 3}, placeholder)));
    EXPECT_THAT(audio.samples, ElementsAre(1, 2, 3)) << placeholder;
    EXPECT_THAT(audio.warnings, IsEmpty());
  }
}

TEST(AudioReader, ReadsWhatWasWrittenToAPipe) {
  for (const std::string format : {"wav", "wav -rf64 always", "au", "flac", "ogg", "matroska",
                                   "aiff", "w64", "caf", "avi -c:a pcm_s16le"}) {
    const Pipe pipe = OutputOf("ffmpeg -nostdin -v error -f lavfi -i sine=d=3 -f " + format + " -");
    const Audio audio = Must(Drain(AudioReader::OpenDescriptor(fileno(pipe.get()), "pipe")));
    EXPECT_EQ(audio.samples.size(), 3 * 44100) << format;
    EXPECT_THAT(audio.warnings, IsEmpty()) << format;
  }
}

TEST(AudioReader, ReadsRawSamplesUnlessThereIsAHeader) {
  const test::TempDir dir;
  const PcmFormat stereo = {.sample_rate = 8000, .channels = 2};
  const auto read = [&](const std::string& bytes) {
    return Must(Drain(AudioReader::OpenFile(dir.Write("clip", bytes), {.raw = stereo})));
  };
  EXPECT_THAT(read(BytesOf<int16_t>({1, 3, -5, -7})).samples, ElementsAre(2, -6));
  EXPECT_THAT(read(BytesOf<int16_t>({1, 3, -5})).warnings, ElementsAre(HasSubstr("truncated")));
  const Audio wav = read(Wav(16000, 1, {4, 5}));
  EXPECT_EQ(wav.sample_rate, 16000);
  EXPECT_THAT(wav.samples, ElementsAre(4, 5));
}

// It would hang if the reader waited for more than it was asked for.
TEST(AudioReader, GivesTheSamplesOfAPipeThatIsStillOpen) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const std::string wav = Wav(8000, 1, std::vector<int16_t>(2048, 5), 0xffffffff);
  ASSERT_EQ(write(ends[1], wav.data(), wav.size()), wav.size());
  AudioReader reader = Must(AudioReader::OpenDescriptor(ends[0], "pipe"));
  EXPECT_EQ(Must(reader.ReadMixed(2000)), std::vector<float>(2000, 5));
  for (const int end : ends) close(end);
}

TEST(AudioReader, ReadsBigEndianWav) {
  using namespace std::string_literals;
  const std::string wav =
      "RIFX\0\0\0\50WAVEfmt \0\0\0\20\0\1\0\1\0\0\x1f\x40\0\0\x3e\x80\0\2\0\20data\0\0\0\4"s;
  EXPECT_EQ(ProbeSignature(wav), Signature::kOtherFile);
  EXPECT_THAT(Must(FromBytes(wav + "\1\2\xff\xfe")).samples, ElementsAre(258, -2));
}

TEST(AudioReader, WarnsOfAWavThatLacksOneFrame) {
  EXPECT_THAT(Must(FromBytes(Wav(8000, 1, {1, 2}, 6))).warnings,
              ElementsAre(HasSubstr("truncated")));
  const Audio tagged = Must(FromBytes(Wav(8000, 1, {1, 2, 3}, 4)));
  EXPECT_THAT(tagged.samples, ElementsAre(1, 2));
  EXPECT_THAT(tagged.warnings, IsEmpty());
}

TEST(AudioReader, FindsTheSamplesBehindAChunkOfAWrongLength) {
  for (const uint32_t length : {0U, 100U, 1U << 30}) {
    const std::string fact = "fact" + BytesOf<uint32_t>({length, 2});
    EXPECT_THAT(Must(FromBytes(Wav(8000, 1, {1, 2}).insert(36, fact))).samples, ElementsAre(1, 2));
  }
}

TEST(AudioReader, TakesAFileWithNoSamples) {
  const Audio audio = Must(FromBytes(Wav(16000, 1, {})));
  EXPECT_THAT(audio.samples, IsEmpty());
  EXPECT_THAT(audio.warnings, IsEmpty());
}

TEST(AudioReader, NamesTheFileAndTheFault) {
  const test::TempDir dir;
  EXPECT_THAT(FromBytes(""), Fails(kInvalid, "clip: it is empty"));
  EXPECT_THAT(FromBytes("Dear all,\nthe meeting is off.\n"), Fails(kInvalid, "clip: it is not"));
  EXPECT_THAT(FromBytes(Wav(8000, 1, {1}).substr(0, 30)), Fails(kInvalid, "clip: "));
  EXPECT_THAT(FromBytes(Wav(10, 1, {1})), Fails(kInvalid, "10 Hz"));
  EXPECT_THAT(FromBytes(Wav(8000, 65, std::vector<int16_t>(65))), Fails(kInvalid, "65 channels"));
  EXPECT_THAT(FromBytes(Wav<float>(8000, 1, {0, std::numeric_limits<float>::quiet_NaN()})),
              Fails(kInvalid, "not a number"));
  EXPECT_THAT(AudioReader::OpenFile(dir.path()), Fails(kInvalid, "folder"));
  EXPECT_THAT(AudioReader::OpenFile("gone.wav"), Fails(absl::StatusCode::kNotFound, "gone.wav"));
  EXPECT_THAT(AudioReader::OpenFile(Ffmpeg(dir, "-f lavfi -i color=d=0.1:s=16x16 -f avi")),
              Fails(kInvalid, "no sound track"));
}

TEST(AudioReader, DoesNotLoopOnAChunkThatPointsAtItself) {
  const test::TempDir dir;
  const fs::path file = dir.Write("clip", Wav(8000, 1, {1}).insert(12, "bext\xf8\xff\xff\xff"));
  EXPECT_THAT(ThroughPipe(file), Fails(kInvalid, "damaged"));
  fs::resize_file(file, uintmax_t{1} << 32);  // sparse
  EXPECT_THAT(AudioReader::OpenFile(file), Fails(kInvalid, "damaged"));
}

TEST(AudioReader, FollowsNoPlaylist) {
  const test::TempDir dir;
  const std::string target = dir.Write("target.wav", Wav(8000, 1, std::vector<int16_t>(8000)));
  for (const auto& [name, text] : std::map<std::string, std::string>{
           {"list.ffconcat", "ffconcat version 1.0\nfile target.wav\n"},
           {"list.m3u8",
            "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n" + target + "\n#EXT-X-ENDLIST\n"}}) {
    EXPECT_THAT(AudioReader::OpenFile(dir.Write(name, text)), Fails(kInvalid, "not audio"));
  }
}

TEST(AudioReader, KeepsTheFirstFormatWhenItChanges) {
  const test::TempDir dir;
  std::string joined;
  for (const std::string format : {"-ar 16000 -ac 1", "-ar 44100 -ac 2"}) {
    joined += Must(ReadFile(Ffmpeg(dir, "-f lavfi -i sine=d=1 " + format + " -f adts"), kMaxBytes));
  }
  const Audio audio = Must(FromBytes(joined));
  EXPECT_EQ(audio.sample_rate, 16000);
  EXPECT_NEAR(audio.samples.size(), 2 * 16000, 0.2 * 16000);
}

TEST(AudioReader, ReadsALongPipeInBoundedMemory) {
  const test::TempDir dir;
  const auto peak_megabytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
  };
  const std::string header = dir.Write("header", Wav(48000, 8, {}, 0xffffffff));
  const Pipe pipe = OutputOf("cat " + header + " && head -c 153600000 /dev/zero");
  [[maybe_unused]] const auto before = peak_megabytes();
  AudioReader reader = Must(AudioReader::OpenDescriptor(fileno(pipe.get()), "pipe"));
  while (!reader.ended()) Must(reader.ReadMixed(48000));
  EXPECT_EQ(reader.seconds_read(), 200);
#ifndef __SANITIZE_ADDRESS__  // which holds freed memory back
  EXPECT_LT(peak_megabytes() - before, 20);
#endif
}

TEST(AudioReader, DecodesEachFileOfTheTestDataToItsTrueLength) {
  const char* data = std::getenv("PARLEY_TEST_DATA");
  const fs::path folder = fs::path(data != nullptr ? data : "../shared/data") / "formats";
  if (!fs::is_directory(folder.parent_path())) GTEST_SKIP() << "set PARLEY_TEST_DATA";
  const auto rows = Must(ReadTextLines(folder / "manifest.tsv", kMaxBytes));
  ASSERT_GT(rows.size(), 1);
  for (const TextLine& row : std::span(rows).subspan(1)) {
    const std::vector<std::string> fields = absl::StrSplit(row.text, '\t');
    SCOPED_TRACE(fields[0]);
    const fs::path file = folder / fields[0];
    const Audio audio = Must(Drain(AudioReader::OpenFile(file)));
    EXPECT_EQ(audio.sample_rate, std::stoi(fields[3]));
    EXPECT_EQ(audio.channels, std::stoi(fields[4]));
    EXPECT_EQ(audio.samples.size(), std::stoul(fields[5]));
    EXPECT_THAT(audio.warnings, IsEmpty());
    const Audio piped = Must(ThroughPipe(file));
    EXPECT_TRUE(piped.samples == audio.samples) << piped.samples.size();
    EXPECT_THAT(piped.warnings, IsEmpty());
  }
}

struct Encoding {
  std::string name;
  std::string arguments;
  // Whether the file has a length or an end mark by which to notice that it was cut.
  bool shows_cuts = true;
  Signature signature = Signature::kOtherFile;
};

void PrintTo(const Encoding& encoding, std::ostream* out) { *out << encoding.arguments; }

class EachEncoding : public ::testing::TestWithParam<Encoding> {};

// One test, since making the file takes most of the time.
TEST_P(EachEncoding, IsReadWholeCutAndDamaged) {
  const test::TempDir dir;
  const fs::path file = Ffmpeg(dir, "-i examples/sample.flac " + GetParam().arguments);
  const std::string bytes = Must(ReadFile(file, kMaxBytes));
  EXPECT_EQ(ProbeSignature(bytes), GetParam().signature);
  StreamProbe probe;
  std::optional<Signature> byte_by_byte;
  for (size_t i = 0; !byte_by_byte; ++i) {
    std::string chunk = bytes.substr(i, 1);
    byte_by_byte = probe.Add(chunk, false);
    EXPECT_EQ(chunk, bytes.substr(0, byte_by_byte ? i + 1 : 0));
  }
  EXPECT_EQ(byte_by_byte, GetParam().signature);

  const Audio whole = Must(Drain(AudioReader::OpenFile(file)));
  EXPECT_NEAR(1.0 * whole.samples.size() / whole.sample_rate, 8, 0.15);
  EXPECT_THAT(whole.warnings, IsEmpty());
  const Audio piped = Must(ThroughPipe(file));
  EXPECT_TRUE(piped.samples == whole.samples) << piped.samples.size();
  EXPECT_THAT(piped.warnings, IsEmpty());

  const fs::path half = dir.Write("half", bytes.substr(0, bytes.size() / 2 + 1));
  for (const Audio& cut : {Must(Drain(AudioReader::OpenFile(half))), Must(ThroughPipe(half))}) {
    ASSERT_NEAR(1.0 * cut.samples.size() / whole.samples.size(), 0.5, 0.2);
    EXPECT_TRUE(std::equal(cut.samples.begin(), cut.samples.end() - 4096, whole.samples.begin()));
    if (GetParam().shows_cuts) {
      EXPECT_THAT(cut.warnings, ElementsAre(HasSubstr("truncated")));
    }
  }

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (int round = 0; round < 60; ++round) {
    std::string damaged = bytes.substr(0, 1 + random() % (round % 2 == 0 ? 200 : 20'000));
    for (int i = 0; i < round % 5; ++i) {
      damaged[random() % std::min<size_t>(damaged.size(), 300)] = static_cast<char>(random());
    }
    if (const auto audio = FromBytes(damaged); audio.ok()) {
      EXPECT_TRUE(std::ranges::all_of(audio->samples, [](float x) { return std::isfinite(x); }));
    } else {
      EXPECT_THAT(audio, Fails(kInvalid, "clip: ")) << "round " << round;
    }
  }
}

constexpr const char* kVideo = "-f lavfi -i color=d=8:s=16x16:r=5 -map 1 -map 0 -c:v mpeg4 ";

INSTANTIATE_TEST_SUITE_P(AudioReader, EachEncoding,
                         ::testing::ValuesIn(std::vector<Encoding>{
                             {"Wav", "-ar 48000 -ac 2 -f wav", true, Signature::kWav},
                             {"WavMulaw", "-ar 8000 -c:a pcm_mulaw -f wav", true, Signature::kWav},
                             {"WavAdpcm", "-c:a adpcm_ima_wav -f wav", true, Signature::kWav},
                             {"Rf64", "-rf64 always -f wav", true, Signature::kWav},
                             {"Wave64", "-f w64"},
                             {"Aiff", "-f aiff"},
                             {"Au", "-f au"},
                             {"Caf", "-f caf"},
                             {"Flac", "-f flac"},
                             {"Mp3", "-f mp3"},
                             {"Vorbis", "-c:a libvorbis -f ogg"},
                             {"Opus", "-c:a libopus -compression_level 0 -f ogg"},
                             {"Webm", "-c:a libopus -compression_level 0 -f webm"},
                             {"M4a", "-movflags faststart -f mp4"},
                             {"Adts", "-f adts", false},
                             {"BareMp3", "-id3v2_version 0 -f mp3"},
                             {"Mp4Video", absl::StrCat(kVideo, "-movflags faststart -f mp4")},
                             {"MatroskaVideo", absl::StrCat(kVideo, "-c:a flac -f matroska")},
                             {"TransportStream", absl::StrCat(kVideo, "-f mpegts"), false}}),
                         [](const auto& info) { return info.param.name; });

TEST(AudioReader, ReadsAnMp4WithItsIndexAtTheEndFromAPipe) {
  const test::TempDir dir;
  const fs::path file = Ffmpeg(dir, "-f lavfi -i anoisesrc=d=40:r=48000 -c:a alac -f mp4");
  ASSERT_GT(fs::file_size(file), 3 * ByteSource::kPipeWindow);
  EXPECT_EQ(Must(ThroughPipe(file)).samples.size(), 40 * 48000);
}

TEST(AudioReader, GivesTheSamplesThatTheFfmpegProgramGives) {
  const test::TempDir dir;
  const std::vector<float> flac =
      Must(Drain(AudioReader::OpenFile("examples/sample.flac"))).samples;
  const fs::path raw = Ffmpeg(dir, "-i examples/sample.flac -f s16le");
  EXPECT_TRUE(BytesOf(std::vector<int16_t>(flac.begin(), flac.end())) ==
              Must(ReadFile(raw, kMaxBytes)));
}

}  // namespace
}  // namespace parley::media
