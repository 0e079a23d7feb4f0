#include "absl/strings/str_replace.h"
#include "speech/model_copy.h"

namespace parley::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Options : public testing::Test {
 protected:
  absl::StatusOr<speech::ModelSpec> Describe(std::string_view text,
                                             const speech::KaldiOptions& overrides = {}) {
    model_.Write("conf/model.conf", text);
    return speech::DescribeFolder(model_.path(), overrides);
  }

  ModelCopy model_{"fbank"};
};

TEST_F(Options, AreReadAsPeopleSaveThem) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string("--beam=11.5\r\n--max-active=70\r\n")) utf16 += {c, '\0'};
  for (const std::string& text : std::vector<std::string>{
           "--beam=11.5\n--max-active=70", "\xEF\xBB\xBF--beam=11.5\r\n\r\n--max-active=70\r\n",
           "--beam=11.5\r--max-active=70\r", "# mine\n\t--Beam = 11.5 # wide\n --MAX_ACTIVE=70  \n",
           "--beam=3\n--max-active=70\n--beam=1.15e1\n", utf16}) {
    const speech::ModelSpec spec = Must(Describe(text));
    EXPECT_EQ(spec.search.beam, 11.5) << text;
    EXPECT_EQ(spec.search.max_active, 70) << text;
  }
}

TEST_F(Options, ThatAreWrongAreAllNamedWithTheirLines) {
  EXPECT_THAT(Describe("--beam=1,5\n\n--baem=3\n--max-active=0\n--endpoint.silence-phones=1:x"),
              AllOf(Names("model.conf line 1: --beam is '1,5'; use a number"),
                    Names("line 3: --baem is not a known option"),
                    Names("line 4: --max-active is '0'"), Names("line 5")));
  for (const char* text : {"beam=3", "--beam", "--beam=nan", "--beam 3", "--add-pitch=perhaps"}) {
    EXPECT_THAT(Describe(text), Names("model.conf line 1"));
  }
  EXPECT_THAT(Describe("", {{"beam", "-1"}}), Names("--beam is '-1'"));
}

TEST_F(Options, ThatAreGivenWinOverTheModels) {
  const speech::ModelSpec spec = Must(Describe("--beam=9\n--lattice-beam=3", {{"beam", "12"}}));
  EXPECT_EQ(spec.search.beam, 12);
  EXPECT_EQ(spec.search.lattice_beam, 3);
}

TEST_F(Options, SetTheEndpointRules) {
  const speech::EndpointRules rules = Must(Describe("--endpoint.rule2.min-trailing-silence=0.3\n"
                                                    "--endpoint.rule5.min-utterance-length=9"))
                                          .endpoints;
  const auto fires = [&](double length, double silence, float cost) {
    return rules.Fire(length, silence, [&] { return cost; });
  };
  EXPECT_TRUE(fires(3, 0.3, 2));
  EXPECT_FALSE(fires(3, 0.27, 0));
  EXPECT_FALSE(fires(3, 0.9, 2.1));
  EXPECT_TRUE(fires(3, 1, 8));
  EXPECT_TRUE(fires(3, 2, INFINITY));
  EXPECT_FALSE(fires(4.9, 4.9, 0));
  EXPECT_TRUE(fires(5, 5, INFINITY));
  EXPECT_TRUE(fires(9, 0, INFINITY));
}

TEST_F(Options, ForFeaturesThatCannotWorkNameTheirFile) {
  for (const char* line :
       {"--num-mel-bins=0", "--num-mel-bins=-4", "--num-mel-bins=2000000", "--high-freq=9000",
        "--frame-shift=0", "--frame-length=1e9", "--sample-frequency=0", "--window-type=round",
        "--preemphasis-coefficient=2", "--dither=1e30", "--num-ceps=13"}) {
    model_.Write("conf/fbank.conf", std::string("--num-mel-bins=30\n") + line);
    EXPECT_THAT(model_.Load(), Names("fbank.conf")) << line;
  }
}

TEST_F(Options, AtTheirLimitsStillGiveAResult) {
  for (const auto& [name, value] : std::vector<std::pair<std::string, std::string>>{
           {"beam", "0.01"},
           {"lattice-beam", "0.01"},
           {"max-active", "1"},
           {"min-active", "0"},
           {"max-mem", "65536"},
           {"acoustic-scale", "100"},
           {"frames-per-chunk", "1"},
           {"frames-per-chunk", "10000"},
           {"frame-subsampling-factor", "10"},
           {"ivector-silence-weighting.max-state-duration", "1"}}) {
    RecognizerOptions options = TestOptions();
    options.kaldi_options = {{name, value}};
    const auto recognizer = Must(Recognizer::Load(ModelDir("tdnnf"), options));
    const auto results =
        Must(recognizer->OpenStream({}))->Push({.samples = Cut(Sample(), 0, 3), .last = true});
    EXPECT_TRUE(results.ok()) << name << ": " << results.status();
  }
}

TEST_F(Options, AKaldiFolderGivesItsSubsamplingInAFileOfItsOwn) {
  const ModelCopy model(kStatic);
  const auto subsampling = [&](const speech::KaldiOptions& overrides) {
    return Must(speech::DescribeFolder(model.path(), overrides)).network.subsampling;
  };
  model.Write("frame_subsampling_factor", "4\r\n");
  EXPECT_EQ(subsampling({}), 4);
  EXPECT_EQ(subsampling({{"frame-subsampling-factor", "2"}}), 2);
  model.Write("frame_subsampling_factor", "three");
  EXPECT_THAT(model.Load(), Names("frame_subsampling_factor"));
}

class NamedFiles : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Recognizer>> Load(const std::string& more_postprocessing = "") {
    const fs::path& at = model_.path();
    const std::string postprocessing = model_.Read("extras/lattice_postprocessor.conf");
    return Recognizer::LoadKaldiFiles(
        {at / "conf/online.conf", at / "final.mdl", at / "HCLG.fst", at / "words.txt",
         model_.Write("post.conf", postprocessing + more_postprocessing)},
        TestOptions());
  }

  ModelCopy model_{kStatic};
};

TEST_F(NamedFiles, TakeTheCudaPipelinesOptionsWithOneNote) {
  model_.Write("conf/online.conf", model_.Read("conf/online.conf") +
                                       "--max-batch-size=400\n--cuda-worker-threads=8\n"
                                       "--gpu-feature-extract=true\n--frames-per-chunk=51\n");
  const auto recognizer = Must(Load());
  EXPECT_THAT(
      recognizer->info().notes,
      ElementsAre(HasSubstr(": --cuda-worker-threads, --gpu-feature-extract, --max-batch-size")));
  EXPECT_THAT(HearSample(*recognizer).text, testing::MatchesRegex(SamplePattern()));
}

TEST_F(NamedFiles, ApplyThePostprocessorsOptions) {
  const auto hear = [&](const std::string& options) {
    return HearSample(*Must(Load(options)), {.alternatives = 1});
  };
  const Transcript plain = hear("");
  EXPECT_THAT(plain.warnings, testing::IsEmpty());  // it names the word boundaries
  const double score = plain.alternatives.at(0).score;
  EXPECT_NEAR(hear("--word-ins-penalty=0.25").alternatives.at(0).score,
              score - 0.25 * plain.words.size(), 0.01);
  EXPECT_NEAR(hear("--lm-scale=1.8\n--acoustic-scale=2").alternatives.at(0).score, 2 * score, 0.01);
  EXPECT_NEAR(
      hear("--lm-scale=0\n--acoustic-scale=0\n--acoustic2lm-scale=1\n--lm2acoustic-scale=0.9")
          .alternatives.at(0)
          .score,
      score, 0.01);
  EXPECT_THAT(Load("--lm-scal=1"), Names("post.conf line 6"));
}

TEST_F(NamedFiles, AreNeverCommands) {
  const fs::path trace = model_.path() / "ran";
  EXPECT_THAT(Load("--word-boundary-rxfilename=touch " + trace.string() + " |"), Names("ran |"));
  model_.Write("conf/online.conf", "--mfcc-config=touch " + trace.string() + " |");
  EXPECT_THAT(Load(), Names("ran |"));
  EXPECT_FALSE(fs::exists(trace));
}

}  // namespace
}  // namespace parley::test
