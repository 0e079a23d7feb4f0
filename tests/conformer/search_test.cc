// The beam search and its phrases, on logits that the tests choose.
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "conformer/tiny.h"
#include "nn/cpu/cpu_device.h"
#include "speech/conformer/common_words.h"
#include "speech/stream/results.h"

namespace parley::test {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr int kSize = 21;
conformer::HeadShape Ctc() { return {.vocabulary_size = kSize, .blank = kSize - 1}; }

// A CTC head whose frames are its logits.
class Beams : public testing::Test {
 protected:
  using Frame = std::map<std::string, float>;  // the other tokens are far below

  transformer::WeightReader OpenIdentity() const {
    Floats weights(kSize * kSize);
    for (int i = 0; i < kSize; ++i) weights[i * kSize + i] = 1;
    const std::string header = absl::StrFormat(
        "%-120s",
        absl::StrFormat(
            R"({"ctc_head.weight":{"dtype":"F32","shape":[%d,%d,1],"data_offsets":[0,%d]}})", kSize,
            kSize, 4 * weights.size()));
    folder_.Write("model.safetensors",
                  std::string(1, 120) + std::string(7, '\0') + header +
                      std::string(reinterpret_cast<char*>(weights.data()), 4 * weights.size()));
    return Must(
        transformer::WeightReader::Open(folder_.path(), {Precision::kFp32}, nn::CpuDevice()));
  }

  std::string Hear(const std::vector<Frame>& frames, const StreamOptions& options = {}) {
    Floats logits(frames.size() * kSize, -30);
    for (size_t i = 0; i < frames.size(); ++i) {
      for (const auto& [token, logit] : frames[i])
        logits[i * kSize + vocabulary_.tokenizer().Find(token).value()] = logit;
    }
    conformer::Search search(head_, Must(vocabulary_.OptionsFor(options)));
    conformer::Search* const searches = &search;
    search.Feed(logits);
    RunToEnd(conformer::Search::RunAll(head_, *nn::CpuDevice().NewQueue(), {&searches, 1}));
    Transcript transcript;
    speech::Append(vocabulary_.Words(search.Finish(), 0.08), transcript);
    return transcript.text;
  }

  const TempDir folder_;
  ManualExecutor executor_;
  transformer::WeightReader reader_ = OpenIdentity();
  conformer::Head head_{reader_, Ctc(), kSize};
  const transformer::WeightStorage storage_ = Must(reader_.Finish("test", executor_));
  const conformer::Vocabulary vocabulary_ = Must(conformer::Vocabulary::Load(Tiny("ctc"), Ctc()));
  // "ab c", or nearly "de c".
  const std::vector<Frame> close_{{{"▁a", 0}, {"▁d", -1}}, {{"b", 0}, {"e", -1}}, {{"▁c", 0}}};
};

TEST_F(Beams, JoinRepeatsUnlessABlankPartsThem) {
  for (const int width : {1, 4, 8}) {
    EXPECT_EQ(Hear({{{"▁a", 0}}, {{"b", 0}}, {{"b", 0}}, {{"<blank>", 0}}, {{"b", 0}}},
                   {.beam_size = width}),
              "abb");
    EXPECT_EQ(Hear(close_, {.beam_size = width}), "ab c");
  }
}

TEST_F(Beams, LetABoostedPhraseWinACloseCallOnly) {
  EXPECT_EQ(Hear(close_, {.boost = {{"de", 3}}}), "de c");
  EXPECT_EQ(Hear(close_, {.boost = {{" DE \n c", 1}}}), "de c");
  EXPECT_EQ(Hear(close_, {.boost = {{"ｄｅ", 3}}}), "de c");
  EXPECT_EQ(Hear(close_, {.boost = {{"De", 3}}}), "de c");
  EXPECT_EQ(Hear(close_, {.keywords = {"dze"}}), "ab c");
  EXPECT_EQ(Hear(close_, {.keywords = {"de", "unspellable"}}), "de c");
  EXPECT_EQ(Hear(close_, {.boost = {{"de", 1}}}), "ab c");
  EXPECT_EQ(Hear(close_, {.boost = {{"gh", 5}}}), "ab c");
}

TEST_F(Beams, PayBackAPhraseThatIsNotFinished) {
  EXPECT_EQ(Hear(close_, {.boost = {{"def", 4}}}), "ab c");
  EXPECT_EQ(Hear(close_, {.boost = {{"de c a", 4}}}), "ab c");
  // More of them than the beam holds.
  const std::vector<Frame> open{{{"▁a", 0}, {"▁b", -1}, {"▁c", -1}, {"▁d", -1}}, {{"▁e", 0}}};
  EXPECT_EQ(Hear(open, {.boost = {{"bh", 4}, {"ch", 4}, {"dh", 4}}, .beam_size = 2}), "a e");
}

TEST_F(Beams, SuppressAPhraseWithANegativeWeight) {
  EXPECT_THAT(Hear(close_, {.boost = {{"ab", -3}}}), testing::AnyOf("ae c", "db c"));
}

TEST_F(Beams, LeaveTagsAndSpecialTokensOutOfTheText) {
  EXPECT_EQ(
      Hear({{{"▁a", 0}}, {{".", 0}}, {{"▁", 0}}, {{"<de-DE>", 0}}, {{"<unk>", 0}}, {{"▁b", 0}}}),
      "a. b");
}

TEST_F(Beams, RefusePhrasesThatCannotBeSpelled) {
  const auto boost = [&](const std::string& phrase) {
    return vocabulary_.OptionsFor({.boost = {{phrase, 3}}});
  };
  for (const char* phrase : {"", " \t", "ab\xff", "<blank>"})
    EXPECT_THAT(boost(phrase), Fails(kInvalid, "cannot spell")) << phrase;
  EXPECT_THAT(boost("a 渡"), Fails(kInvalid, "\"a 渡\""));
  EXPECT_THAT(boost(std::string(1000, 'z')), Fails(kInvalid, "\"...\""));
  EXPECT_THAT(boost(std::string((1 << 20) + 1, 'a')), Fails(kInvalid, "at most 1048576 bytes"));
  EXPECT_EQ(Hear(close_, {.boost = {{std::string(10'000, 'h'), 3}}}), "ab c");
  EXPECT_THAT(vocabulary_.OptionsFor({.phrases = {"a"}}), Fails(kInvalid, "'boost'"));
  EXPECT_THAT(vocabulary_.OptionsFor({.translate = true}), Fails(kInvalid, "Whisper"));
}

TEST(Transducers, AreGreedyAtWidthOneAndObeyBans) {
  for (const char* name : {"tdt", "rnnt"}) {
    Bare bare(Tiny(name), 400);
    const Floats features = bare.Features(Sample());
    const auto greedy = bare.Decode(features);
    // A phrase without a bonus takes the search through its general code.
    const auto idle =
        Must(bare.model->vocabulary.OptionsFor({.boost = {{"ab", 0}}, .beam_size = 1}));
    EXPECT_EQ(bare.Decode(features, 0, idle), greedy);
    const auto banned = bare.Decode(features, 0, {.width = 4, .banned = {&greedy[0].id, 1}});
    EXPECT_FALSE(banned.empty());
    EXPECT_EQ(std::ranges::count(banned, greedy[0].id, &conformer::Emission::id), 0);
  }
}

std::pair<std::string, float> Guess(const std::string& text, const std::string& likely = "") {
  std::vector<Word> words;
  for (const auto word : absl::StrSplit(text, ' ', absl::SkipEmpty()))
    words.push_back({std::string(word)});
  return conformer::GuessLanguage(words, likely);
}

TEST(GuessLanguage, GoesByCommonWordsAndThenByTheLikelyLanguage) {
  using testing::Pair;
  EXPECT_THAT(Guess("The train leaves at seven, and it is cold.", "de"), Pair("en", 1));
  EXPECT_THAT(Guess("Der Zug fährt um sieben, und es ist kalt."), Pair("de", 1));
  EXPECT_THAT(Guess("¿Qué tren sale cuando hay nieve en las montañas?"), Pair("es", 1));
  EXPECT_THAT(Guess("Он уже был там, когда поезд ушёл."), Pair("ru", 1));
  EXPECT_THAT(Guess("Він вже був там, коли потяг пішов."), Pair("uk", 1));
  EXPECT_THAT(Guess("No.", "es"), Pair("es", 0.5));
  for (const char* text : {"No.", "", "Zentrix ..."}) EXPECT_THAT(Guess(text), Pair("", 0)) << text;
}

}  // namespace
}  // namespace parley::test
