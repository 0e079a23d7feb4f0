// The speech engines on the GPU's code, which runs on CPU threads, against themselves on the CPU.
#include <gmock/gmock.h>

#include <iostream>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "speech/fixtures.h"
#include "support/status.h"

namespace parley::test {
namespace {

RecognizerOptions OnGpu(Precision precision) {
  RecognizerOptions options = TestOptions(precision);
  options.device = {DeviceId::Kind::kEmulated};
  return options;
}

std::shared_ptr<const speech::KaldiModel> GpuModel(const std::string& name, Precision precision) {
  return Must(
      speech::KaldiModel::Load(Must(speech::DescribeFolder(ModelDir(name), {})), OnGpu(precision)));
}

// With a lookahead graph, which is expanded.
const std::shared_ptr<const speech::KaldiModel>& RealModel() {
  static const auto model = GpuModel(kReal, Precision::kAuto);
  return model;
}

// All at once, so that they share batches.
Transcripts HearAll(Engine& engine, const std::vector<Floats>& clips,
                    const std::vector<StreamOptions>& options) {
  Transcripts results(clips.size());
  std::vector<std::unique_ptr<SpeechStream>> streams;
  for (size_t i = 0; i < clips.size(); ++i) {
    streams.push_back(engine.Open(options[i % options.size()]));
    streams[i]->PushAsync({.samples = clips[i], .last = true},
                          [&results, i](absl::StatusOr<Transcripts> all) {
                            results[i] = Must(std::move(all)).at(0);
                          });
  }
  engine.executor.RunAll();
  return results;
}

TEST(OnGpu, TheRealModelGivesTheCpusWords) {
  std::vector<Floats> clips;
  for (const fs::path& path : LibriSpeech(40)) clips.push_back(ReadAudio(path));
  if (clips.empty()) GTEST_SKIP() << "there is no test data";
  Engine cpu(Model(kReal, Precision::kFp32));
  Engine gpu(RealModel());
  const Transcripts expected = HearAll(cpu, clips, {{}});
  const Transcripts found = HearAll(gpu, clips, {{}});
  size_t words = 0;
  size_t differences = 0;
  for (size_t i = 0; i < clips.size(); ++i) {
    words += expected[i].words.size();
    differences +=
        EditDistance(absl::StrSplit(expected[i].text, ' '), absl::StrSplit(found[i].text, ' '));
  }
  std::cout << differences << " of " << words << " words differ\n";
  EXPECT_LE(differences, 0.002 * words);
  EXPECT_EQ(std::ranges::max(gpu.batch_sizes), clips.size());
}

TEST(OnGpu, StreamsWithPhrasesAndBoostsShareABatchWithOthers) {
  ASSERT_NE(RealModel()->device_search, nullptr);
  EXPECT_EQ(RealModel()->info.precision, Precision::kFp16);
  const std::vector<StreamOptions> options = {{.phrases = {"the evening train", "[unk]"}},
                                              {},
                                              {.boost = {{"mourning", 15}}},
                                              {.alternatives = 2}};
  const std::vector<Floats> clips(options.size(), Cut(Sample(), 0, 2.6));
  Engine cpu(Model(kReal, Precision::kFp32));
  Engine gpu(RealModel());
  const Transcripts expected = HearAll(cpu, clips, options);
  const Transcripts found = HearAll(gpu, clips, options);
  for (size_t i = 0; i < clips.size(); ++i) EXPECT_EQ(found[i].text, expected[i].text);
  EXPECT_NE(found[0].text, found[1].text);
  EXPECT_NE(found[2].text, found[1].text);
}

TEST(OnGpu, AStaticGraphGivesTheSamePartialResultsEndpointsAndTimes) {
  const Floats samples = Join({Sample(), Silence(2), Cut(Sample(), 0, 2.6)});
  const auto hear = [&](std::shared_ptr<const speech::KaldiModel> model) {
    return Engine(std::move(model))
        .Stream(samples, {.segments = true}, 4000, {.partial = Partial::kWords});
  };
  const Transcripts expected = hear(Model(kStatic, Precision::kFp32));
  const Transcripts found = hear(GpuModel(kStatic, Precision::kFp32));
  ASSERT_EQ(found.size(), expected.size());
  EXPECT_GE(std::ranges::count(found, true, &Transcript::final), 2);
  for (size_t i = 0; i < found.size(); ++i) {
    ASSERT_EQ(found[i].text, expected[i].text);
    for (size_t w = 0; w < found[i].words.size(); ++w) {
      EXPECT_NEAR(found[i].words[w].start, expected[i].words[w].start, 1e-3);
      EXPECT_NEAR(found[i].words[w].confidence, expected[i].words[w].confidence, 1e-2);
    }
  }
}

TEST(OnGpu, TooLittleMemoryIsAnErrorAtLoad) {
  const speech::KaldiModel& model = *Model(kStatic);
  const auto batch_with = [&](size_t mib) {
    const nn::gpu::GpuDevice device(nn::gpu::OpenEmulator(mib << 20));
    return speech::DeviceSearch::Make(model.graph, model.spec, device, 16)->max_batch();
  };
  EXPECT_THAT([&] { batch_with(200); },
              testing::ThrowsMessage<std::bad_alloc>(testing::HasSubstr("MiB free")));
  EXPECT_LT(batch_with(1000), batch_with(100'000));
}

TEST(OnGpu, WhisperGivesTheTextOfTransformers) {
  const auto whisper = Must(Recognizer::Load(WhisperDir(), OnGpu(Precision::kAuto)));
  const Transcript result =
      Must(Must(whisper->OpenStream({}))->Push({.samples = Sample(), .last = true})).at(0);
  EXPECT_EQ(result.text, Must(ReadFile("tests/speech/whisper/references/greedy.txt", 1000)));
  const Transcript expected =
      Engine(WhisperDir(), Precision::kFp32).Stream(Sample(), {}, kRate).at(0);
  ASSERT_EQ(result.words.size(), expected.words.size());
  for (size_t i = 0; i < result.words.size(); ++i)
    EXPECT_NEAR(result.words[i].end, expected.words[i].end, 0.05);
}

}  // namespace
}  // namespace parley::test
