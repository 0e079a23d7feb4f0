// What a session does with images and clips, on tiny random checkpoints.
#include <cmath>

#include "llm/media/rig.h"
#include "support/random.h"

namespace parley::test {
namespace {

Part Picture(const std::string& name) { return Part::Image(Bytes("tests/media/images/" + name)); }

DecodeOptions Greedy() {
  return {.max_tokens = 3,
          .sampling = {.temperature = 0},
          .ignore_end_tokens = true,
          .log_probabilities = 0};
}

// It tells any two contexts apart, which a few tokens of a random model might not.
std::vector<float> Likelihoods(const Answer& answer) {
  std::vector<float> values;
  for (const TokenScores& token : answer.candidates.at(0).scores) {
    values.push_back(token.chosen.log_probability);
  }
  return values;
}

// The parameter is the checkpoint.
class AnyMedia : public testing::TestWithParam<std::string> {
 protected:
  std::filesystem::path Folder() const { return kMediaReferences / GetParam(); }
  // Up to four that differ only in their content, and not in their tokens.
  Part Sample(int index) const {
    if (GetParam() == "tiny-audio") return Clip(5000 * index, 56000);
    return Picture("turned-" + std::to_string(index + 1) + ".jpg");
  }
  Content Asking(int index) const { return std::vector{Part::Text("What is "), Sample(index)}; }
};

TEST_P(AnyMedia, BothCachesKnowMediaByContentAndOwner) {
  MediaModel model(Folder());
  const auto ask = [&](int index, const char* owner = "") {
    return Must(model.Generate(*model.Open({.owner = owner}), Asking(index), Greedy()));
  };
  const Answer first = ask(0);
  EXPECT_EQ(first.usage.encoded_media, 1);
  EXPECT_GT(first.usage.encoder_time.count(), 0);
  EXPECT_LT(first.usage.encoder_time, first.usage.prefill_time);

  const Answer again = ask(0);
  EXPECT_EQ(again.usage.encoded_media, 0);
  EXPECT_EQ(again.usage.cached_tokens, again.usage.prompt_tokens);
  EXPECT_EQ(Likelihoods(again), Likelihoods(first));

  const Answer other = ask(1);
  ASSERT_EQ(other.usage.prompt_tokens, first.usage.prompt_tokens);
  EXPECT_EQ(other.usage.encoded_media, 1);
  EXPECT_THAT(other.usage.cached_tokens, testing::AllOf(testing::Gt(10), testing::Lt(20)));
  EXPECT_NE(Likelihoods(other), Likelihoods(first));

  const Answer stranger = ask(1, "stranger");
  EXPECT_EQ(stranger.usage.encoded_media, 1);
  EXPECT_EQ(stranger.usage.cached_tokens, 0);
  EXPECT_EQ(Likelihoods(stranger), Likelihoods(other));
}

TEST_P(AnyMedia, SessionsThatArriveTogetherShareOneEncoding) {
  MediaModel model(Folder());
  std::vector<std::unique_ptr<Session>> sessions;
  std::vector<Outcome<Usage>> outcomes(12);
  for (Outcome<Usage>& outcome : outcomes) {
    sessions.push_back(model.Open());
    sessions.back()->PrefillAsync(Asking(sessions.size() % 2), outcome.Sink());
  }
  model.executor.RunAll();
  int encoded = 0;
  for (Outcome<Usage>& outcome : outcomes) encoded += Must(*outcome).encoded_media;
  EXPECT_EQ(encoded, 2);
}

// The sessions share caches that hold little. After each change, a session must score like one
// that got the same content in one call, on a model of its own.
TEST_P(AnyMedia, RandomCallsSurviveRewindsClonesCancelsAndEvictions) {
  struct Twin {
    std::unique_ptr<Session> session;
    std::vector<Part> parts;
    std::vector<Part> checkpoint;
  };
  MediaModel roomy(Folder());
  const size_t one_medium = roomy.Embed(Sample(0)).size() * sizeof(float);
  for (const bool chat : {true, false}) {
    MediaModel model(Folder(), {.cache_bytes = 640 * roomy.engine->info().cache_bytes_per_token,
                                .media_cache_bytes = one_medium});
    Random random(7);
    std::vector<Twin> twins(3);
    for (Twin& twin : twins) {
      twin = {model.Open({.chat_template = chat}), {Part::Text("A")}, {Part::Text("A")}};
      Must(model.Prefill(*twin.session, twin.parts));
      Must(model.Checkpoint(*twin.session, "point"));
    }
    int encoded_again = 0;
    for (int round = 0; round < 40; ++round) {
      Twin& twin = twins[random.Int(0, 2)];
      const int kind = random.Int(0, 7);
      const auto media = std::ranges::count_if(twin.parts, llm::IsMedia);
      if (kind == 0 || media == 3) {
        Must(model.Rewind(*twin.session, "point"));
        twin.parts = twin.checkpoint;
      } else if (kind == 1 && media < 2) {
        Must(model.Checkpoint(*twin.session, "point"));
        twin.checkpoint = twin.parts;
      } else if (kind == 2) {
        const Twin& source = twins[random.Int(0, 2)];
        twin = Twin{model.Clone(*source.session), source.parts, source.checkpoint};
      } else {
        const Part part = random.Int(0, 3) == 0 ? Part::Text("b") : Sample(random.Int(0, 3));
        Outcome<Usage> outcome;
        const Call call = twin.session->PrefillAsync(part, outcome.Sink());
        for (int steps = random.Int(0, 40); steps > 0; --steps) model.executor.RunOne();
        if (kind == 3) call.Cancel();
        model.executor.RunAll();
        if (!absl::IsCancelled((*outcome).status())) twin.parts.push_back(part);
      }
      const Scores scores = Must(model.Score(*twin.session, {}, {"yes"}));
      encoded_again += scores.usage.encoded_media;
      const Scores expected =
          Must(roomy.Score(*roomy.Open({.chat_template = chat}), twin.parts, {"yes"}));
      ASSERT_EQ(scores.targets[0].log_probability, expected.targets[0].log_probability) << round;
    }
    EXPECT_GT(encoded_again, 0);
  }
}

TEST_P(AnyMedia, ItsStateRebuildsASession) {
  MediaModel model(Folder());
  const auto session = model.Open();
  Must(model.Generate(*session, Asking(0), {.constraint = Choice{{"No."}}}));
  const auto rebuilt = model.Open({.owner = "other", .messages = model.State(*session).messages});
  EXPECT_EQ(Likelihoods(Must(model.Generate(*rebuilt, Asking(1), Greedy()))),
            Likelihoods(Must(model.Generate(*session, Asking(1), Greedy()))));
}

TEST_P(AnyMedia, ACancelEndsEncodingWithinAStepAlsoWhileItWaits) {
  MediaModel model(Folder());
  const auto running = model.Open();
  const auto waiting = model.Open();
  Outcome<Usage> first;
  Outcome<Usage> second;
  running->PrefillAsync(Asking(0), first.Sink());
  waiting->PrefillAsync(Asking(0), second.Sink());
  for (int i = 0; i < 25; ++i) ASSERT_TRUE(model.executor.RunOne());
  const auto cancel = [&](Session& session, Outcome<Usage>& outcome, int steps) {
    ASSERT_FALSE(outcome.result.has_value());
    session.Cancel();
    for (int i = 0; i < steps; ++i) model.executor.RunOne();
    EXPECT_THAT(*outcome, Fails(Code::kCancelled, ""));
    EXPECT_EQ(session.step(), 0);
  };
  cancel(*waiting, second, 3);
  cancel(*running, first, 1);
  EXPECT_EQ(Must(model.Prefill(*running, Asking(0))).encoded_media, 1);
}

TEST_P(AnyMedia, AnInterruptedAnswerKeepsItsMedia) {
  MediaModel model(Folder());
  const auto session = model.Open();
  Outcome<Answer> outcome;
  session->GenerateAsync(Asking(0), Greedy(), nullptr, outcome.Sink()).Interrupt();
  model.executor.RunAll();
  EXPECT_EQ(Must(*outcome).candidates[0].finish_reason, FinishReason::kInterrupted);
  EXPECT_EQ(Must(*outcome).usage.encoded_media, 0);
  EXPECT_EQ(Must(model.Generate(*session, "Go on", Greedy())).usage.encoded_media, 1);
}

TEST_P(AnyMedia, EncodingComesInManyTasksSoThatLiveAudioCanGoBetween) {
  MediaModel model(Folder());
  const auto tasks_of_prefill = [&](const char* text) {
    const auto fresh = model.Open();
    fresh->PrefillAsync(std::vector{Part::Text(text), Sample(0)}, nullptr);
    int tasks = 0;
    while (model.executor.RunOne()) ++tasks;
    return tasks;
  };
  const int with_encoding = tasks_of_prefill("a");
  EXPECT_GT(with_encoding - tasks_of_prefill("b"), 20);
}

TEST_P(AnyMedia, BadMediaAreRefusedBeforeAnyIsEncodedAndChangeNothing) {
  MediaModel model(Folder(), {.max_image_pixels = 1000, .max_audio_seconds = 4, .image_tiles = 3});
  const bool images = model.engine->info().takes_images;
  ASSERT_NE(images, model.engine->info().takes_audio);
  const auto session = model.Open({.max_context = 600});
  Must(model.Generate(*session, Asking(0), Greedy()));
  const Tokens before = model.State(*session).tokens;
  const auto expect = [&](Part bad, const std::string& cause) {
    EXPECT_THAT(model.Prefill(*session, std::vector{Sample(1), std::move(bad)}),
                Fails(Code::kInvalidArgument, cause));
  };
  const Part::Kind kind = Sample(0).kind;
  const auto tensor = [&](MediaTensor values) {
    return Part{.kind = kind, .tensor = std::make_shared<MediaTensor>(std::move(values))};
  };
  const std::string name = llm::KindName(kind) + std::string(" 2: it");
  expect({.kind = kind}, name);
  expect({.kind = kind, .bytes = std::string(100, 'x')}, name);
  expect({.kind = kind, .bytes = Sample(0).bytes.substr(0, Sample(0).bytes.size() - 50)}, name);
  expect(images ? Clip(0, 8000) : Picture("grey.png"), "takes only text and");
  expect(images ? Picture("large.png") : Clip(0, 64001), images ? "700 by 450" : "limit of 4 s");
  expect(tensor({{2, 3}, {1}}), "does not fit");
  expect(tensor({{1, 1}, {1}}), "must be [");
  expect(tensor({{1, 1}, {NAN}}), "not within");
  expect(tensor({{128, 1}, std::vector<float>(128), 7, 1, 2}), images ? "7 rows" : "valid_frames");
  if (!images) expect(Clip(0, 320), "too short");

  EXPECT_THAT(model.Prefill(*session, std::vector(Session::kMaxMedia + 1, Sample(1))),
              Fails(Code::kInvalidArgument, "more than 64"));
  EXPECT_THAT(model.Prefill(*session, std::vector(8, Sample(1))),
              Fails(Code::kOutOfRange, "the context holds 600"));
  EXPECT_THAT(model.Score(*session, "Hi", {Sample(1)}), Fails(Code::kInvalidArgument, "target 0"));
  EXPECT_THAT(model.Prefill(*model.Open({.messages = {{"assistant", Sample(1)}}}), "Hi"),
              Fails(Code::kInvalidArgument, "0 markers for 1 media"));
  EXPECT_EQ(model.State(*session).tokens, before);
  EXPECT_EQ(Must(model.Prefill(*session, Sample(1))).encoded_media, 1);
}

TEST_P(AnyMedia, ATypedPlaceholderStaysText) {
  MediaModel model(Folder());
  const TokenId placeholder = model.parts.media->encoder().placeholder;
  const auto placeholders = [&](const std::string& text) {
    const auto session = model.Open();
    Must(model.Prefill(*session, std::vector{Part::Text(text), Sample(0)}));
    return std::ranges::count(model.State(*session).tokens, placeholder);
  };
  EXPECT_EQ(placeholders(std::string(model.engine->TokenBytes(placeholder))), placeholders("a"));
}

INSTANTIATE_TEST_SUITE_P(Tiny, AnyMedia, testing::Values("tiny-vision", "tiny-audio"),
                         [](const auto& info) { return info.param.substr(5); });

TEST(Media, ALongClipIsHeardWindowByWindow) {
  constexpr int kWindow = 48000;
  MediaModel model(kMediaReferences / "tiny-audio");
  std::vector<float> expected;
  for (const Part& window : {Clip(0, kWindow), Clip(kWindow, kWindow), Clip(2 * kWindow, 9000)}) {
    const std::vector<float> more = model.Embed(window);
    expected.insert(expected.end(), more.begin(), more.end());
  }
  EXPECT_EQ(model.Embed(Clip(0, 2 * kWindow + 9000)), expected);
}

TEST(Media, TheTokensOfAClipFollowItsSecondsAtAnyRate) {
  MediaModel model(kMediaReferences / "tiny-audio");
  for (const int rate : {8000, 16000, 44100}) {
    EXPECT_EQ(model.Embed(Clip(0, 2 * rate, rate)).size(), 50 * 32) << rate;
  }
}

TEST(Media, ASessionHoldsOnlySoManyBytesOfThem) {
  MediaModel model(kMediaReferences / "tiny-vision");
  const auto eighth = std::make_shared<MediaTensor>();
  eighth->values.resize(Session::kMaxMediaBytes / sizeof(float) / 8);
  const std::vector parts(9, Part{.kind = Part::Kind::kImage, .tensor = eighth});
  EXPECT_THAT(model.Prefill(*model.Open(), parts),
              Fails(Code::kInvalidArgument, "268435456 bytes"));
}

}  // namespace
}  // namespace parley::test
