#include <chrono>

#include "serving/harness.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using absl::StatusCode;
using State = serving::Repository::State;
using States = std::map<int64_t, State>;

serving::ModelHandle Version(Harness& h, int64_t version) {
  serving::ModelSpec spec = serving::SpeechSpec("fake");
  spec.version = version;
  return h.Load(spec);
}

TEST(Repository, FindsModelsByNameAndVersion) {
  Harness h;
  h.models.Replace("fake", {h.model, Version(h, 10)});
  EXPECT_EQ(Must(h.models.Find("fake", ""))->spec().version, 10);
  EXPECT_EQ(Must(h.models.Find("fake", "1")), h.model);
  EXPECT_THAT(h.models.Find("fake", "2"), Fails(StatusCode::kNotFound, "1, 10"));
  EXPECT_THAT(h.models.Find("fake", "-1"), Fails(StatusCode::kInvalidArgument, "-1"));
  EXPECT_THAT(h.models.Find("a\nb", ""), Fails(StatusCode::kNotFound, R"("a\nb")"));
  h.models.Replace("fake", {});
  EXPECT_THAT(h.models.Find("fake", ""), Fails(StatusCode::kNotFound, "unloaded"));
  EXPECT_THAT(h.models.Find("fake", "10"), Fails(StatusCode::kUnavailable, "unloaded"));
}

// The final text, or the error.
std::string Ask(Harness& h, serving::InferRequest request) {
  const auto model =
      h.dispatcher.Route("fake", "", request.owner, request.client, request.continued());
  if (!model.ok()) return model.status().ToString();
  h.model = *model;
  const std::string text = Output(h.Ask(std::move(request)));
  h.model = nullptr;
  return text;
}

TEST(Repository, KeepsAReplacedModelForItsSequencesAlone) {
  for (const int64_t next_version : {1, 2}) {
    Harness h;
    h.models.Replace("fake", {h.model});
    const std::weak_ptr<serving::Model> old = h.model;
    Ask(h, Chunk(1U, kStart, {1}));
    h.models.Replace("fake", {Version(h, next_version)});
    Ask(h, Chunk(2U, kStart, {5}));
    EXPECT_TRUE(h.models.Sweep());
    EXPECT_EQ(Ask(h, Chunk(1U, kEnd, {2})), "1 2");
    EXPECT_EQ(old.lock()->statistics().Read().success.count, 2);
    EXPECT_FALSE(h.models.Sweep());
    EXPECT_TRUE(old.expired());
    EXPECT_EQ(Ask(h, Chunk(2U, kEnd, {6})), "5 6");
  }
}

TEST(Repository, KeepsClientsOfOneKeyApartAcrossVersions) {
  Harness h;
  const auto from = [&](const char* connection, int flags, float sample) {
    serving::InferRequest request = Chunk(1U, flags, {sample});
    request.owner = "key";
    request.client.connection = connection;
    return Ask(h, std::move(request));
  };
  h.models.Replace("fake", {h.model});
  from("ann", kStart, 1);
  h.models.Replace("fake", {Version(h, 2)});
  from("bob", kStart, 5);
  EXPECT_EQ(from("ann", 0, 2), "1 2");
  EXPECT_THAT(from("new", 0, 9), testing::HasSubstr("more than one"));
  EXPECT_EQ(from("bob", kEnd, 6), "5 6");
  EXPECT_EQ(from("new", kEnd, 3), "1 2 3");
}

TEST(Repository, UnloadsOnceTheLastSequenceHasExpired) {
  Harness h;
  h.models.Replace("fake", {h.model});
  Ask(h, Chunk(1U, kStart, {1}));
  h.models.Replace("fake", {});
  EXPECT_THAT(Ask(h, Chunk(2U, kStart, {1})), testing::HasSubstr("unloaded"));
  EXPECT_EQ(Ask(h, Chunk(1U, 0, {2})), "1 2");
  h.models.Sweep();
  EXPECT_EQ(h.models.StatesOf("fake"), (States{{1, State::kRetiring}}));
  h.clock.Advance(60s);
  h.models.Sweep();
  EXPECT_EQ(h.models.StatesOf("fake"), (States{{1, State::kUnloaded}}));
}

}  // namespace
}  // namespace parley::test
