#include <cmath>

#include "absl/strings/str_cat.h"
#include "nn/cpu/cpu_device.h"
#include "speech/kaldi_tools.h"
#include "support/random.h"
#include "support/status.h"

namespace parley::test {
namespace {

using nn::WeightType;
using speech::AcousticNetwork;

// One stream's way through a network, with a constant i-vector.
struct Pass {
  Pass(const AcousticNetwork& network, Matrix input, int seed)
      : shape(network.shape()),
        state(network.NewState()),
        features(std::move(input)),
        ivector(Random(seed).Reals(shape.ivector_dim, -1, 1)),
        scores{shape.output_dim} {}

  int outputs() const { return (features.rows() + shape.subsampling - 1) / shape.subsampling; }

  speech::NetworkStep Next() {
    rows.clear();
    for (; frame < end; ++frame) {
      std::ranges::copy(features.Rows(std::clamp(frame, 0, features.rows() - 1), 1),
                        std::back_inserter(rows));
    }
    end += shape.step_frames;
    const size_t size = shape.step_outputs() * shape.output_dim;
    scores.values.resize(scores.values.size() + size);
    return {state.get(), rows, ivector, std::span(scores.values).last(size)};
  }

  speech::NetworkShape shape;
  std::unique_ptr<speech::NetworkState> state;
  Matrix features;
  Floats ivector;
  Matrix scores;
  Floats rows;
  int frame = shape.first_begin;
  int end = shape.first_end;
};

// The nth pass joins the batch at the nth step.
void RunTogether(const AcousticNetwork& network, std::span<Pass> passes) {
  const auto runner = network.NewRunner();
  for (size_t joined = 1;; joined = std::min(joined + 1, passes.size())) {
    std::vector<speech::NetworkStep> steps;
    for (Pass& pass : passes.first(joined)) {
      if (pass.scores.rows() < pass.outputs()) steps.push_back(pass.Next());
    }
    if (steps.empty()) break;
    runner->Run(steps);
  }
  for (Pass& pass : passes) pass.scores.values.resize(pass.outputs() * pass.scores.width);
}

Pass RunAlone(const AcousticNetwork& network, const Matrix& features, int seed = 0) {
  Pass pass(network, features, seed);
  RunTogether(network, {&pass, 1});
  return pass;
}

speech::AcousticModel Import(const std::string& name, const speech::KaldiOptions& options,
                             WeightType type, const nn::Device& device = nn::CpuDevice()) {
  return Must(speech::ImportAcousticModel(Must(speech::DescribeFolder(ModelDir(name), options)),
                                          type, device));
}

Matrix Mfcc(double from, double to) {
  return ComputeFeatures(Model("tdnnf")->features, Cut(Sample(), from, to));
}

class Networks : public testing::TestWithParam<std::string> {
 protected:
  static std::string Name() { return GetParam() == "real" ? kReal : GetParam(); }
};

TEST_P(Networks, MatchKaldiInFp32) {
  const Workshop shop;
  const Matrix features = Mfcc(0.3, 1.9);
  shop.Write("features", ArchiveEntry("a", features));
  Matrix kaldis;
  for (const char* step : {"20", "3", "51"}) {
    const speech::AcousticModel model =
        Import(Name(), {{"frames-per-chunk", step}, {"acoustic-scale", "0.5"}}, WeightType::kFp32);
    const Pass ours = RunAlone(*model.network, features);
    if (kaldis.values.empty()) {
      shop.Write("ivectors", ArchiveEntry("a", {ours.shape.ivector_dim, ours.ivector}));
      // In one chunk, so that a recurrent network sees all of its past.
      kaldis = shop.RunForMatrix(absl::StrCat(
          "nnet3-compute --use-gpu=no --use-priors --acoustic-scale=0.5 --frames-per-chunk=300 ",
          "--online-ivectors=ark:ivectors --online-ivector-period=1000 ",
          "--frame-subsampling-factor=", ours.shape.subsampling, " ",
          Quote(ModelDir(Name()) / "am/final.mdl"), " ark:features ark:-"));
    }
    EXPECT_LT(LargestDifference(ours.scores, kaldis), 1e-3) << "steps of " << step;
  }
}

TEST_P(Networks, GiveAStreamTheSameBitsInAnyBatch) {
  for (const WeightType type : {WeightType::kFp32, WeightType::kReduced}) {
    const speech::AcousticModel model = Import(Name(), {}, type);
    std::vector<Pass> passes;
    passes.reserve(5);
    for (int i = 0; i < 5; ++i) passes.emplace_back(*model.network, Mfcc(i, i + 1.5 - 0.3 * i), i);
    RunTogether(*model.network, passes);
    for (int i = 0; i < 5; ++i) {
      const Pass alone = RunAlone(*model.network, passes[i].features, i);
      EXPECT_EQ(LargestDifference(passes[i].scores, alone.scores), 0) << "stream " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Shapes, Networks,
                         testing::Values("real", "tdnn", "tdnnf", "lstm", "attention", "cnn"),
                         [](const auto& run) { return run.param; });

TEST(NetworkPlan, IsUsedWhereItCanBeAndTheFallBackSaysSo) {
  for (const char* name : {kReal, "tdnn", "tdnnf", "fbank", "pitch"}) {
    EXPECT_THAT(Model(name)->info.notes, testing::IsEmpty()) << name;
    EXPECT_EQ(Model(name)->info.precision, Precision::kInt8) << name;
  }
  for (const char* name : {"lstm", "attention", "cnn"}) {
    EXPECT_THAT(Model(name)->info.notes,
                testing::ElementsAre(testing::HasSubstr("Kaldi's own computation")));
    EXPECT_EQ(Model(name)->info.precision, Precision::kFp32) << name;
  }
}

TEST(NetworkPlan, InInt8StaysNearFp32) {
  const Matrix features = Mfcc(0, 3);
  const Floats exact =
      RunAlone(*Model(kStatic, Precision::kFp32)->acoustic.network, features).scores.values;
  const Floats rough = RunAlone(*Model(kStatic)->acoustic.network, features).scores.values;
  double error = 0;
  for (size_t i = 0; i < exact.size(); ++i) error += std::abs(exact[i] - rough[i]);
  EXPECT_GT(error, 0);
  EXPECT_LT(error / exact.size(), 0.2);
}

// A device that only counts.
struct Tally final : nn::Device {
  struct Queue final : nn::Queue {
    explicit Queue(const Tally& owner) : tally(owner) {}
    void Wait() override {}
    void Upload(std::span<const float>, nn::Buffer&, size_t) override {}
    void Download(const nn::Buffer&, size_t, std::span<float>) override {}
    void CopyAll(std::span<const nn::Copy>) override {}
    void Product(std::span<const nn::Rows>, const nn::Weights&, const nn::Epilogue&,
                 const nn::Matrix& out) override {
      tally.product_rows.push_back(out.rows);
    }
    void Sum(std::span<const nn::Rows>, const nn::Epilogue&, const nn::Matrix&) override {
      ++tally.others;
    }
    void NormalizeRms(const nn::Matrix&, float) override { ++tally.others; }
    void LogSoftmax(const nn::Matrix&) override { ++tally.others; }
    void Embed(const nn::Weights&, std::span<const int32_t>, float, const nn::Matrix&) override {
      ++tally.others;
    }
    void Project(const nn::Matrix&, const nn::Projection&, const nn::Matrix&) override {
      ++tally.others;
    }
    void AddNormalized(const nn::Matrix&, const nn::Norm&, const nn::Matrix&) override {
      ++tally.others;
    }
    void PagedAttention(const nn::Matrix&, const nn::PagedAttentionOp&,
                        const nn::Matrix&) override {
      ++tally.others;
    }
    void CopyPage(nn::KvPages&, int, int) override { ++tally.others; }
    void Normalize(const nn::Matrix&, const nn::Norm&) override { ++tally.others; }
    void StoreCrossKv(const nn::Matrix&, const nn::Matrix&, nn::CrossKv&) override {
      ++tally.others;
    }
    void Convolve(const nn::Matrix&, const nn::DepthwiseConvolution&, const nn::Matrix&) override {
      ++tally.others;
    }
    void Lstm(const nn::Matrix&, const nn::Matrix&, const nn::Matrix&) override { ++tally.others; }
    void CrossAttention(const nn::Matrix&, const nn::CrossAttentionOp&,
                        const nn::Matrix&) override {
      ++tally.others;
    }
    const Tally& tally;
  };

  std::unique_ptr<nn::Buffer> Allocate(size_t size) const override {
    return nn::CpuDevice().Allocate(size);
  }
  std::unique_ptr<nn::Weights> Pack(std::span<const float>, int, WeightType) const override {
    ++matrices;
    return std::make_unique<nn::Weights>();
  }
  std::unique_ptr<nn::Weights> Adopt(const nn::TiledMatrix&) const override { return nullptr; }
  size_t PageBytes(const nn::KvShape&) const override { return 0; }
  std::unique_ptr<nn::KvPages> AllocatePages(const nn::KvShape&, int) const override {
    return nullptr;
  }
  std::unique_ptr<nn::CrossKv> AllocateCrossKv(const nn::CrossKvShape&) const override {
    return nullptr;
  }
  std::unique_ptr<nn::Queue> NewSharedQueue(nn::Parallel*) const override {
    return std::make_unique<Queue>(*this);
  }

  mutable int matrices = 0;
  mutable int others = 0;
  mutable std::vector<int> product_rows;
};

TEST(NetworkPlan, RunsOneFusedOpAProductForAWholeBatchAndNoFrameTwice) {
  const Tally tally;
  const speech::AcousticModel model = Import(kReal, {}, WeightType::kReduced, tally);
  Pass a(*model.network, Mfcc(0, 1), 0);
  Pass b(*model.network, Mfcc(0, 1), 0);
  const auto runner = model.network->NewRunner();
  runner->Run(std::array{a.Next(), b.Next()});
  tally.others = 0;
  tally.product_rows.clear();
  runner->Run(std::array{a.Next(), b.Next()});
  EXPECT_GT(tally.matrices, 20);
  EXPECT_EQ(tally.product_rows.size(), tally.matrices);
  EXPECT_LE(tally.others, 2);
  EXPECT_EQ(std::ranges::max(tally.product_rows), 2 * a.shape.step_frames);
  EXPECT_GT(std::ranges::count(tally.product_rows, 2 * a.shape.step_outputs()), 20);
}

}  // namespace
}  // namespace parley::test
