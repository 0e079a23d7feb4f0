#include "media/resampler.h"

#include <cmath>
#include <numbers>

#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using media::Resampler;

std::vector<float> SecondOfTone(double hertz, int rate) {
  std::vector<float> samples(rate);
  for (int i = 0; i < rate; ++i) {
    samples[i] = static_cast<float>(std::sin(2 * std::numbers::pi * hertz * i / rate));
  }
  return samples;
}

std::vector<float> To16kHz(std::span<const float> in, int rate, int longest_piece) {
  Resampler resampler = Must(Resampler::Create(rate, 16000));
  Random random(rate);
  std::vector<float> out;
  while (!in.empty()) {
    const size_t count = std::min<size_t>(random.Int(0, longest_piece), in.size());
    resampler.Process(in.first(count), out);
    in = in.subspan(count);
  }
  resampler.Flush(out);
  return out;
}

// Away from the ends, where the tone starts and stops abruptly.
float LargestError(const std::vector<float>& got, const std::vector<float>& wanted) {
  EXPECT_EQ(got.size(), wanted.size());
  float largest = 0;
  for (size_t i = 2000; i + 2000 < got.size(); ++i) {
    largest = std::max(largest, std::abs(got[i] - wanted.at(i)));
  }
  return largest;
}

class Resampling : public testing::TestWithParam<int> {};

TEST_P(Resampling, KeepsAToneInPlace) {
  EXPECT_LT(LargestError(To16kHz(SecondOfTone(310, GetParam()), GetParam(), 5000),
                         SecondOfTone(310, 16000)),
            0.005);
}

TEST_P(Resampling, DoesNotDependOnThePieces) {
  const std::vector<float> noise = Random(1).Reals(GetParam() / 2, -30000, 30000);
  const std::vector<float> whole = To16kHz(noise, GetParam(), 1 << 30);
  for (const int piece : {1, 100, 3000}) EXPECT_TRUE(To16kHz(noise, GetParam(), piece) == whole);
}

TEST_P(Resampling, KeepsTimeOverManyFlushes) {
  Resampler resampler = Must(Resampler::Create(GetParam(), 16000));
  Random random(2);
  std::vector<float> out;
  for (int64_t sent = 0, round = 0; round < 30; ++round) {
    const std::vector<float> piece(random.Int(0, 999), 1);
    sent += std::ssize(piece);
    resampler.Process(piece, out);
    resampler.Flush(out);
    ASSERT_EQ(out.size(), sent * 16000 / GetParam());
  }
}

INSTANTIATE_TEST_SUITE_P(Rates, Resampling,
                         testing::Values(1000, 8000, 11025, 16000, 16001, 44100, 48000, 768000),
                         testing::PrintToStringParamName());

TEST(Resampler, KeepsTheMelBandAndRemovesWhatWouldAlias) {
  EXPECT_LT(LargestError(To16kHz(SecondOfTone(7500, 48000), 48000, 999), SecondOfTone(7500, 16000)),
            0.05);
  EXPECT_LT(LargestError(To16kHz(SecondOfTone(8500, 48000), 48000, 999), SecondOfTone(0, 16000)),
            1e-3);
}

TEST(Resampler, NamesARateOutOfRange) {
  for (const int rate : {-1, 0, 999, 768001}) {
    EXPECT_THAT(Resampler::Create(rate, 16000),
                Fails(absl::StatusCode::kInvalidArgument, std::to_string(rate) + " Hz"));
  }
}

}  // namespace
}  // namespace parley::test
