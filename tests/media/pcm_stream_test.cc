#include "media/pcm_stream.h"

#include <cmath>
#include <random>

#include "support/status.h"

namespace parley::test {
namespace {

using media::PcmStream;
using testing::ElementsAre;

template <typename T>
std::string Bytes(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string RiffChunk(const std::string& id, const std::string& body) {
  return id + Bytes({static_cast<uint32_t>(body.size())}) + body + std::string(body.size() % 2, 0);
}

std::string Format(uint16_t tag, uint16_t channels, uint32_t rate, uint16_t bits) {
  return RiffChunk("fmt ", Bytes({tag, channels}) + Bytes({rate, 0U}) + Bytes<uint16_t>({0, bits}));
}

std::string Wav(const std::string& chunks) { return RiffChunk("RIFF", "WAVE" + chunks); }

// Decodes the bytes in pieces of many random sizes, which must all give the same.
absl::StatusOr<std::vector<float>> Decode(std::string_view bytes,
                                          PcmEncoding encoding = PcmEncoding::kS16) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  const auto in_pieces = [&](size_t largest) -> absl::StatusOr<std::vector<float>> {
    PcmStream stream({.encoding = encoding, .sample_rate = 16000});
    std::vector<float> samples;
    std::string_view rest = bytes;
    do {
      const std::string_view piece = rest.substr(0, random() % (largest + 1));
      rest.remove_prefix(piece.size());
      absl::Status status = stream.Decode(piece, rest.empty(), samples);
      if (!status.ok()) return status;
    } while (!rest.empty());
    return samples;
  };
  auto whole = in_pieces(1 << 30);
  for (size_t largest = 1; largest < 20; ++largest) EXPECT_EQ(in_pieces(largest), whole);
  return whole;
}

TEST(PcmStream, ScalesEachEncodingToSixteenBits) {
  EXPECT_THAT(Must(Decode(Bytes<int16_t>({-32768, 5}))), ElementsAre(-32768, 5));
  EXPECT_THAT(Must(Decode(Bytes({-1.0F, 0.5F}), PcmEncoding::kF32)), ElementsAre(-32768, 16384));
  EXPECT_THAT(Must(Decode(Bytes<uint8_t>({0, 0xFF, 0x80}), PcmEncoding::kMulaw)),
              ElementsAre(-32124, 0, 32124));
  EXPECT_THAT(Must(Decode("\x2A\xD5\xAA", PcmEncoding::kAlaw)), ElementsAre(-32256, 8, 32256));
  EXPECT_THAT(Must(Decode("RI")), ElementsAre(0x4952));
}

TEST(PcmStream, HonoursAWavHeaderAndHearsNeitherItNorTheTags) {
  const std::string stereo = Wav(RiffChunk("JUNK", "odd") + Format(1, 2, 8000, 24) +
                                 RiffChunk("data", Bytes<uint8_t>({0, 2, 0, 0, 4, 0})) +
                                 RiffChunk("LIST", "INFO and so on"));
  EXPECT_THAT(Must(Decode(stereo)), ElementsAre(3));
  EXPECT_THAT(Must(Decode(stereo + stereo)), ElementsAre(3, 3));
}

TEST(PcmStream, KeepsSamplesThatTheHeaderDoesNotCount) {
  const std::string format = Format(1, 1, 8000, 16);
  const std::string samples = Bytes<int16_t>({1, 2});
  for (const uint32_t length : {0U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    std::string stream = "RIFF" + Bytes({length}) + "WAVE";
    stream.append(format).append("data").append(Bytes({length})).append(samples);
    EXPECT_THAT(Must(Decode(stream)), ElementsAre(1, 2));
  }
  EXPECT_THAT(Must(Decode(Wav(format + RiffChunk("data", samples)) + samples)),
              ElementsAre(1, 2, 1, 2));
}

TEST(PcmStream, RefusesBadHeaders) {
  const std::string data = RiffChunk("data", "ab");
  const auto invalid = [](const char* text) {
    return Fails(absl::StatusCode::kInvalidArgument, text);
  };
  EXPECT_THAT(Decode(Wav(data)), invalid("no fmt chunk"));
  EXPECT_THAT(Decode(Wav(Format(17, 1, 8000, 4) + data)), invalid("encoding file"));
  EXPECT_THAT(Decode(Wav(Format(1, 0, 8000, 16) + data)), invalid("0 channels"));
  EXPECT_THAT(Decode(Wav(Format(1, 1, 0, 16) + data)), invalid("0 Hz"));
  EXPECT_THAT(Decode(Wav(RiffChunk("fmt ", "") + data)), invalid("damaged"));
  EXPECT_THAT(Decode(Wav(Format(1, 1, 8000, 16)).substr(0, 30)), invalid("cut short"));
  EXPECT_THAT(Decode(Wav(Format(1, 1, 8000, 16) + data) + Wav(Format(1, 1, 9000, 16) + data)),
              invalid("changes the sample rate"));
}

TEST(PcmStream, IsUnchangedByARefusedPiece) {
  PcmStream stream({.encoding = PcmEncoding::kF32, .sample_rate = 8000});
  const std::string good = Bytes({0.5F, 0.5F, 0.5F, 0.25F});
  std::vector<float> samples;
  ASSERT_TRUE(stream.Decode(good.substr(0, 14), false, samples).ok());
  EXPECT_FALSE(stream.Decode(good.substr(14) + Bytes({NAN}) + "x", false, samples).ok());
  ASSERT_TRUE(stream.Decode(good.substr(14), true, samples).ok());
  EXPECT_THAT(samples, ElementsAre(16384, 16384, 16384, 8192));
}

TEST(PcmStream, GivesTheSameForDamagedHeadersHoweverTheyAreCut) {
  const std::string wav = Wav(Format(1, 2, 8000, 16) + RiffChunk("data", std::string(24, 'a')));
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (int trial = 0; trial < 300; ++trial) {
    std::string damaged = wav;
    damaged[random() % 44] = static_cast<char>(random());
    const auto samples = Decode(damaged);
    EXPECT_TRUE(samples.ok() || absl::IsInvalidArgument(samples.status()));
  }
}

}  // namespace
}  // namespace parley::test
