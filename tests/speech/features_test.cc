#include <cmath>

#include "absl/strings/str_cat.h"
#include "nn/cpu/cpu_device.h"
#include "speech/kaldi/features/ivector.h"
#include "speech/kaldi/import/feature_import.h"
#include "speech/kaldi_tools.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

// Features reach about 100. In a bin far below its frame's peak, either FFT's rounding shows.
constexpr float kSpectrumTolerance = 0.02F;

// With a little noise, since the logarithm of digital silence would show only rounding.
Floats Speech(double seconds) {
  Floats samples = Cut(Join({Sample(), Sample(), Sample()}), 0.3, 0.3 + seconds);
  Random random(1);
  for (float& sample : samples) sample = std::round(0.9F * sample + random.Real(-20, 20));
  return samples;
}

std::string RandomOptions(Random& random, const std::string& type, int rate, bool snip_edges) {
  std::string text;
  const auto add = [&](const char* name, const auto& value) {
    absl::StrAppend(&text, "--", name, "=", value, "\n");
  };
  const auto flip = [&](const char* name) { add(name, random.Flip() ? "true" : "false"); };
  const std::array windows = {"povey", "hamming", "hanning", "rectangular", "blackman", "sine"};
  add("dither", 0);
  add("sample-frequency", rate);
  add("snip-edges", snip_edges ? "true" : "false");
  add("frame-length", random.Int(20, 40));
  add("frame-shift", random.Int(5, 15));
  add("window-type", windows[random.Int(0, 5)]);
  add("preemphasis-coefficient", random.Real(0.5, 1));
  add("num-mel-bins", random.Int(15, 40));
  add("low-freq", random.Int(20, 100));
  add("high-freq", -random.Int(0, 400));
  add("energy-floor", random.Flip() ? 0 : 1e6);
  add("round-to-power-of-two", random.Int(0, 7) > 0 ? "true" : "false");
  for (const char* name : {"remove-dc-offset", "use-energy", "raw-energy", "htk-compat"})
    flip(name);
  if (type == "fbank") {
    flip("use-power");
  } else {
    add("num-ceps", random.Int(5, 13));
    add("cepstral-lifter", random.Flip() ? 0 : 22);
  }
  return text;
}

class Features : public testing::Test {
 protected:
  speech::FeatureModel Import(const std::string& type, const std::string& options,
                              bool pitch = false) {
    return Must(speech::ImportFeatures(
        {.type = type, .config = shop_.Write("feature.conf", options), .pitch = pitch},
        nn::CpuDevice()));
  }
  Matrix ByKaldi(const std::string& type) {
    return shop_.RunForMatrix("compute-" + type + "-feats --config=feature.conf scp:wav.scp ark:-");
  }

  Workshop shop_;
};

TEST_F(Features, MfccAndFbankMatchKaldi) {
  for (int seed = 0; seed < 24; ++seed) {
    Random random(seed);
    const std::string type = seed % 2 == 0 ? "mfcc" : "fbank";
    const int rate = seed % 3 == 0 ? 8000 : kRate;
    const std::string options = RandomOptions(random, type, rate, seed % 4 < 2);
    const Floats samples = Speech(random.Real(0.05, 1));
    shop_.WriteAudio(samples, rate);
    const Matrix ours = ComputeFeatures(Import(type, options), samples, random.Int(1, 3000));
    EXPECT_LT(LargestDifference(ours, ByKaldi(type)), kSpectrumTolerance) << options;
  }
}

TEST_F(Features, AClipShorterThanAFrameIsMirroredAsInKaldi) {
  const Floats samples = Speech(0.007);
  shop_.WriteAudio(samples, kRate);
  const Matrix ours = ComputeFeatures(Import("mfcc", "--dither=0\n--snip-edges=false"), samples);
  EXPECT_LT(LargestDifference(ours, ByKaldi("mfcc")), kSpectrumTolerance);
}

TEST_F(Features, DitherHasKaldisLevelAndRepeatsWhateverThePieces) {
  const Floats zeros = Silence(2);
  shop_.WriteAudio(zeros, kRate);
  for (const std::string type : {"mfcc", "plp"}) {
    const speech::FeatureModel model = Import(type, "--dither=3");
    const Matrix ours = ComputeFeatures(model, zeros, 77);
    EXPECT_EQ(LargestDifference(ours, ComputeFeatures(model, zeros, 9000)), 0);
    const Matrix kaldis = ByKaldi(type);
    double excess_energy = 0;
    for (int row = 0; row < ours.rows(); ++row) {
      excess_energy += ours.Rows(row, 1)[0] - kaldis.Rows(row, 1)[0];
    }
    EXPECT_NEAR(excess_energy / ours.rows(), 0, 0.1) << type;
  }
}

// The source replaces its Kaldi objects after 10 s, and again after 18 s.
TEST_F(Features, PlpMatchesKaldiOnALongStream) {
  const Floats samples = Speech(20);
  shop_.WriteAudio(samples, kRate);
  for (const std::string snip : {"true", "false"}) {
    const Matrix ours = ComputeFeatures(Import("plp", "--dither=0\n--snip-edges=" + snip), samples);
    EXPECT_LT(LargestDifference(ours, ByKaldi("plp")), 1e-4);
  }
}

TEST_F(Features, PitchMatchesKaldiOnALongStream) {
  const Floats samples = Speech(20);
  shop_.WriteAudio(samples, kRate);
  const speech::FeatureModel model = Import("mfcc", "--dither=0", /*pitch=*/true);
  const Matrix ours = ComputeFeatures(model, samples);
  EXPECT_EQ(LargestDifference(ours, ComputeFeatures(model, samples, 333)), 0);
  const Matrix kaldis = shop_.RunForMatrix(
      "compute-mfcc-feats --config=feature.conf scp:wav.scp ark:mfcc;"
      "compute-and-process-kaldi-pitch-feats --frames-per-chunk=3 --simulate-first-pass-online "
      "--delta-pitch-noise-stddev=0 scp:wav.scp ark:pitch;"
      "paste-feats --length-tolerance=2 ark:mfcc ark:pitch ark:-");
  ASSERT_EQ(ours.width, kaldis.width);
  ASSERT_EQ(ours.rows(), kaldis.rows());
  const auto mean_error = [&](int first_row, int rows, int column) {
    double sum = 0;
    for (int row = first_row; row < first_row + rows; ++row) {
      sum += std::abs(ours.Rows(row, 1)[column] - kaldis.Rows(row, 1)[column]);
    }
    return sum / rows;
  };
  // A new tracker knows only the recent loudness, so its pitch is close and not equal.
  for (int column = 0; column < ours.width; ++column) {
    EXPECT_LT(mean_error(0, 1000, column), 1e-4) << column;
    EXPECT_LT(mean_error(1000, 990, column), column < 13 ? 1e-4 : 0.02) << column;
  }
}

TEST_F(Features, CmvnMatchesKaldi) {
  const fs::path statistics = ModelDir(kReal) / "ivector/global_cmvn.stats";
  const Matrix raw = ComputeFeatures(Model(kStatic)->features, Speech(7));
  shop_.Write("raw", ArchiveEntry("a", raw));
  for (const char* options : {"", "--norm-vars=true", "--norm-means=false", "--skip-dims=0:7",
                              "--cmn-window=90\n--speaker-frames=90\n--global-frames=10"}) {
    const speech::CmvnOptions settings =
        Must(speech::ImportCmvn(statistics, shop_.Write("cmvn.conf", options), raw.width));
    speech::Cmvn cmvn(settings);
    Matrix ours = raw;
    for (int row = 0; row < ours.rows(); ++row) {
      cmvn.Normalize(std::span(ours.values).subspan(row * ours.width, ours.width));
    }
    const Matrix kaldis = shop_.RunForMatrix("apply-cmvn-online --config=cmvn.conf " +
                                             Quote(statistics) + " ark:raw ark:-");
    EXPECT_LT(LargestDifference(ours, kaldis), 1e-4) << options;
  }
}

// Longer than --max-count, and with the first weights of each step revised in the next.
TEST_F(Features, IvectorsMatchKaldi) {
  const speech::FeatureModel& features = Model(kStatic)->features;
  const speech::IvectorModel& model = *features.ivectors;
  const Matrix raw = ComputeFeatures(features, Speech(14));
  shop_.Write("raw", ArchiveEntry("a", raw));
  shop_.Write("spk2utt", "a a\n");
  Matrix kaldis = shop_.RunForMatrix("ivector-extract-online2 --config=" +
                                     Quote(ModelDir(kStatic) / "conf/ivector_extractor.conf") +
                                     " ark:spk2utt ark:raw ark:-");

  speech::IvectorStream stream(model);
  speech::IvectorWorker worker(model);
  Matrix ours{model.dim};
  // Kaldi's nth i-vector knows the frames up to 10 n.
  for (int sent = 0, end = 1 + model.right_context; end <= raw.rows(); end += 10) {
    stream.Append(raw.Rows(sent, end - sent), raw.width);
    sent = end;
    worker.Align(std::array{&stream});
    const size_t revisable = stream.aligned() - stream.first_revisable();
    if (end % 7 == 0) worker.Update(stream, Floats(revisable, 0.5F));
    worker.Update(stream, Floats(revisable, 1));
    std::ranges::copy(stream.ivector(), std::back_inserter(ours.values));
  }
  ASSERT_NEAR(ours.rows(), kaldis.rows(), 1);
  kaldis.values.resize(ours.values.size());
  EXPECT_GT(std::ranges::max(kaldis.values), 1);
  EXPECT_LT(LargestDifference(ours, kaldis), 0.02);
}

}  // namespace
}  // namespace parley::test
