#include "parley/synthesizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <future>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/files.h"
#include "json/json.h"
#include "onnx/session.h"
#include "support/random.h"
#include "support/status.h"
#include "support/temp_dir.h"
#include "synthesis/amplifier.h"
#include "synthesis/espeak.h"
#include "synthesis/network.h"
#include "synthesis/phrases.h"

namespace parley::synthesis {
namespace {

using absl::StatusCode;
using test::Fails;
using test::Must;
using Ids = std::vector<std::vector<int64_t>>;

std::string VoiceFile() {
  const char* file = std::getenv("PARLEY_TEST_VOICE");
  if (file == nullptr) throw std::runtime_error("PARLEY_TEST_VOICE is not set; use ./dev test");
  return file;
}

// The test voice without its noise, so that a text always gives the same sound.
Synthesizer& Steady() {
  static const auto voice = [] {
    const test::TempDir folder;
    Json config = Must(ParseJson(Must(ReadFile(VoiceFile() + ".json", 1 << 20)), "the config"));
    config["inference"] = {{"noise_scale", 0}, {"noise_w", 0}};
    folder.Write("steady.onnx.json", JsonText(config));
    std::filesystem::create_symlink(VoiceFile(), folder.path() / "steady.onnx");
    return Must(Synthesizer::Load(folder.path()));
  }();
  return *voice;
}

std::vector<Sound> ReadAll(SynthesisStream& stream) {
  std::vector<Sound> sounds;
  while (sounds.empty() || !sounds.back().last) sounds.push_back(Must(stream.Read()));
  return sounds;
}

std::vector<Sound> Pieces(std::string_view text, const SynthesisOptions& options = {}) {
  const auto stream = Must(Steady().OpenStream(options));
  EXPECT_TRUE(stream->Push(text, true).ok());
  return ReadAll(*stream);
}

std::vector<float> Joined(const std::vector<Sound>& sounds) {
  std::vector<float> all;
  for (const Sound& sound : sounds)
    all.insert(all.end(), sound.samples.begin(), sound.samples.end());
  return all;
}

std::future<absl::StatusOr<Sound>> StartRead(SynthesisStream& stream) {
  std::promise<absl::StatusOr<Sound>> promise;
  auto future = promise.get_future();
  stream.ReadAsync([promise = std::move(promise)](absl::StatusOr<Sound> sound) mutable {
    promise.set_value(std::move(sound));
  });
  return future;
}

Ids IdsOf(const std::string& language, std::string_view text) {
  const VoiceConfig config = Must(VoiceConfig::Read(VoiceFile()));
  Espeak espeak(language);
  Ids ids;
  while (!text.empty()) {
    const Passage passage = Passage::Take(text, true);
    text.remove_prefix(passage.text.size());
    std::vector<std::string> lines = passage.Lines();
    for (std::string& line : lines) line = Must(espeak.Phonemes(line));
    for (const Phrase& phrase : MakePhrases(config, passage, lines)) ids.push_back(phrase.ids);
  }
  return ids;
}

TEST(Phonemes, HaveTheIdsThatPiperTtsGives) {
  const Json cases = Json::parse(Must(ReadFile("tests/synthesis/phoneme_ids.json", 1 << 20)));
  ASSERT_GT(cases.size(), 10);
  for (const Json& each : cases) {
    EXPECT_EQ(Json(IdsOf(each[0], each[1].get<std::string>())).dump(), each[2].dump()) << each[1];
  }
}

TEST(Phonemes, ComeFromTextAndNeverFromMarkup) {
  Espeak espeak("en");
  const auto of = [&](std::string_view text) { return Must(espeak.Phonemes(text)); };
  const std::string cat = of("cat");
  EXPECT_EQ(of("[[k'at]]"), of("((k'at))"));
  EXPECT_EQ(of("[\u00AD[k'at]\u00AD]"), of("((k'at))"));
  EXPECT_NE(of("[[k'at]]"), cat);
  EXPECT_EQ(of("\x01Vfr cat"), of("Vfr cat"));
  EXPECT_EQ(of(std::string("cat\0cat\ncat", 11)), of("cat cat cat"));
  EXPECT_THAT(of(R"(<voice name="fr">cat</voice>)"), testing::HasSubstr(of("voice")));
  EXPECT_EQ(of(""), "");
  EXPECT_EQ(of("cat"), cat);
}

TEST(Phonemes, OfLongNumbersAreCutIntoBoundedPhrases) {
  std::string text;
  for (int i = 0; i < 18; ++i) text += "777777777 ";
  const Ids ids = IdsOf("en", text);
  EXPECT_GT(ids.size(), 3);
  for (const auto& phrase : ids) EXPECT_LE(phrase.size(), 520);
}

TEST(Network, InStagesGivesTheSoundOfTheWholeGraph) {
  const auto network = Must(LoadNetwork(VoiceFile()));
  const onnx::Session whole = Must(onnx::Session::Open(VoiceFile()));
  for (const char* text :
       {"A", "Hello there.",
        "Blocks of frames must join without any click, however many there are."}) {
    const std::vector<int64_t> ids = IdsOf("en", text).at(0);
    const std::vector<int64_t> shape = {1, std::ssize(ids), 3};
    const std::vector<float> scales = {0, 1, 0};
    const auto sizes = std::span(shape);
    const std::vector<onnx::Input> inputs = {
        {"input", onnx::ElementType::kInt64, sizes.first(2), std::as_bytes(std::span(ids))},
        {"input_lengths", onnx::ElementType::kInt64, sizes.first(1),
         std::as_bytes(sizes.subspan(1, 1))},
        {"scales", onnx::ElementType::kFp32, sizes.last(1), std::as_bytes(std::span(scales))}};
    const auto outputs = Must(whole.Run(inputs, std::vector<std::string>{"output"}));
    const auto expected = outputs[0].values<float>();

    Rendering rendering = Must(Rendering::Start(*network, ids, {}));
    std::vector<float> samples;
    while (samples.empty()) ASSERT_TRUE(rendering.Advance(samples).ok());
    if (expected.size() > 22050) {
      EXPECT_LT(samples.size(), 22050 / 4);
    }
    while (!rendering.finished()) ASSERT_TRUE(rendering.Advance(samples).ok());
    ASSERT_EQ(samples.size(), expected.size());
    EXPECT_EQ(rendering.EndOf(ids.size()), samples.size());
    float worst = 0;
    for (size_t i = 0; i < samples.size(); ++i)
      worst = std::max(worst, std::abs(samples[i] - expected[i]));
    EXPECT_LT(worst, 1e-4) << text;
  }
}

TEST(Amplifier, NeitherClipsNorJumpsAsTheSoundSwells) {
  std::vector<float> input(20000);
  for (size_t i = 0; i < input.size(); ++i) input[i] = 0.05F + static_cast<float>(i) / 22000;
  std::vector<float> output = input;
  Amplifier amplifier;
  for (size_t at = 0; at < output.size(); at += 4000)
    amplifier.Apply(std::span(output).subspan(at, 4000));
  EXPECT_FLOAT_EQ(output[0], 2 * input[0] * 32768);
  for (size_t i = 1; i < output.size(); ++i) {
    ASSERT_LT(output[i], 32767);
    ASSERT_NEAR(output[i] / input[i] / (output[i - 1] / input[i - 1]), 1, 0.01) << i;
  }
}

TEST(Synthesizer, GivesTheSameSoundHoweverTheTextIsPushed) {
  const std::string text = "Dr. Who paid 3.5 €. Naïve!";
  const std::vector<float> whole = Joined(Pieces(text));
  test::Random random(2);
  for (int round = 0; round < 2; ++round) {
    const auto stream = Must(Steady().OpenStream({}));
    auto sounds = std::async(std::launch::async, [&] { return ReadAll(*stream); });
    for (size_t at = 0; at < text.size();) {
      const size_t size = random.Int(1, 1 + 3 * round);
      ASSERT_TRUE(stream->Push(text.substr(at, size), false).ok());
      at += size;
      std::this_thread::yield();
    }
    ASSERT_TRUE(stream->Push("", true).ok());
    EXPECT_TRUE(Joined(sounds.get()) == whole);
  }
}

TEST(Synthesizer, SpeaksAClauseBeforeTheRestHasCome) {
  const auto stream = Must(Steady().OpenStream({}));
  auto first = StartRead(*stream);
  EXPECT_THAT(stream->Read(), Fails(StatusCode::kFailedPrecondition, "another read"));
  ASSERT_TRUE(stream->Push("Certainly,", false).ok());
  EXPECT_FALSE(Must(first.get()).samples.empty());
  while (Must(stream->Read()).spoken_bytes < 10) continue;
}

TEST(Synthesizer, CountsAWordAsSpokenOnlyOnceItHasBeen) {
  const std::string text = "Extraordinary elephants, big cats. Pay 1984 now. ";
  std::set<std::string> prefixes;
  size_t before = 0;
  size_t samples = 0;
  for (const Sound& sound : Pieces(text)) {
    ASSERT_GE(sound.spoken_bytes, std::exchange(before, sound.spoken_bytes));
    samples += sound.samples.size();
    EXPECT_EQ(sound.samples.empty(), sound.last);
    if (samples < 22050 / 2) {
      EXPECT_EQ(sound.spoken_bytes, 0);
    }
    prefixes.insert(text.substr(0, sound.spoken_bytes));
  }
  EXPECT_THAT(prefixes, testing::IsSupersetOf({"Extraordinary", "Extraordinary elephants,",
                                               "Extraordinary elephants, big cats.",
                                               "Extraordinary elephants, big cats. Pay"}));
  for (const std::string& prefix : prefixes) {
    EXPECT_TRUE(prefix.empty() || prefix == text || text[prefix.size()] == ' ') << prefix;
  }
  EXPECT_EQ(before, text.size());
}

TEST(Synthesizer, FollowsTheSpeedAndTheRate) {
  const auto length = [](const SynthesisOptions& options) {
    return static_cast<double>(Joined(Pieces("The kettle is boiling.", options)).size());
  };
  const double usual = length({});
  EXPECT_NEAR(length({.sample_rate = 8000}) / usual, 8000.0 / 22050, 0.001);
  for (const float speed : {0.5F, 1.5F, 4.0F}) {
    EXPECT_NEAR(usual / length({.speed = speed}) / speed, 1, 0.05) << speed;
  }
}

TEST(Synthesizer, GivesNoSamplesForNothingToPronounce) {
  for (const char* text : {"", " \n", "... !!! ?", "\x01\x02", "()"}) {
    EXPECT_THAT(Joined(Pieces(text)), testing::IsEmpty()) << text;
  }
}

TEST(Synthesizer, RefusesBadInputAndGoesOn) {
  const auto invalid = [](const char* text) { return Fails(StatusCode::kInvalidArgument, text); };
  EXPECT_THAT(Steady().OpenStream({.speed = NAN}), invalid("speed"));
  EXPECT_THAT(Steady().OpenStream({.speaker = "anna"}), invalid("no speaker"));
  EXPECT_THAT(Steady().OpenStream({.sample_rate = -1}), invalid("rate"));
  const auto stream = Must(Steady().OpenStream({}));
  EXPECT_THAT(stream->Push("a\xFF", false), invalid("UTF-8"));
  EXPECT_THAT(stream->Push("a\xC3", true), invalid("UTF-8"));
  EXPECT_THAT(stream->Push(std::string((1 << 20) + 1, 'a'), true), invalid("in parts"));
  ASSERT_TRUE(stream->Push("Yes.", true).ok());
  EXPECT_THAT(stream->Push("More", true), Fails(StatusCode::kFailedPrecondition, "ended"));
  EXPECT_TRUE(Joined(ReadAll(*stream)) == Joined(Pieces("Yes.")));
}

TEST(Synthesizer, AnswersEveryReadOnceWheneverItIsCancelled) {
  test::Random random(3);
  for (int round = 0; round < 30; ++round) {
    auto stream = Must(Steady().OpenStream({}));
    const bool has_text = random.Flip();
    ASSERT_TRUE(stream->Push(has_text ? "One, two, three." : "One", has_text).ok());
    auto read = StartRead(*stream);
    std::this_thread::sleep_for(std::chrono::microseconds(random.Int(0, 5000)));
    if (random.Flip()) {
      stream->Cancel();
      EXPECT_THAT(stream->Read(), Fails(StatusCode::kCancelled, ""));
    } else {
      stream.reset();
    }
    const absl::Status status = read.get().status();
    EXPECT_TRUE(absl::IsCancelled(status) || (has_text && status.ok())) << status;
  }
}

}  // namespace
}  // namespace parley::synthesis
