// What the real engine cannot be made to show: a client that stops reading, and the idle limit.
#include "serving/models/llm/llm_model.h"

#include "base/errors.h"
#include "serving/harness.h"

namespace parley::test {
namespace {

using namespace std::chrono_literals;
using Request = serving::InferRequest;

// The call that is running, which the test answers.
struct Generation {
  Content content;
  Session::OnPiece on_piece;
  Session::Done<Answer> done;
};

class FakeSession final : public Session {
 public:
  explicit FakeSession(Generation& generation) : generation_(generation) {}

  Call GenerateAsync(Content content, DecodeOptions, OnPiece on_piece, Done<Answer> done) override {
    generation_ = {std::move(content), std::move(on_piece), std::move(done)};
    return {};
  }
  Call GetStateAsync(Done<SessionState> done) override {
    std::move(done)(SessionState());
    return {};
  }
  Call PrefillAsync(Content, Done<Usage>) override { return {}; }
  Call DecodeAsync(DecodeOptions, OnPiece, Done<Answer>) override { return {}; }
  Call ScoreAsync(Content, std::vector<Content>, Done<Scores>) override { return {}; }
  Call SelectCandidateAsync(int, Done<Usage>) override { return {}; }
  Call CheckpointAsync(std::string, Done<Usage>) override { return {}; }
  Call RewindAsync(std::string, Done<Usage>) override { return {}; }
  Call CloneAsync(Done<std::unique_ptr<Session>>) override { return {}; }
  void Cancel() override {}
  void Interrupt() override {}
  int step() const override { return 0; }
  const std::string& owner() const override { return owner_; }

 private:
  Generation& generation_;
  std::string owner_;
};

class FakeEngine final : public Engine {
 public:
  explicit FakeEngine(Generation& generation) : generation_(generation) {}

  const EngineInfo& info() const override { return info_; }
  absl::StatusOr<std::unique_ptr<Session>> OpenSession(SessionOptions) override {
    return std::make_unique<FakeSession>(generation_);
  }
  absl::StatusOr<std::vector<TokenId>> Tokenize(std::string_view) const override {
    return std::vector<TokenId>();
  }
  std::string_view TokenBytes(TokenId) const override { return ""; }

 private:
  Generation& generation_;
  EngineInfo info_;
};

serving::Tensor Strings(const char* name, const std::vector<std::string>& elements) {
  serving::Tensor tensor{name, serving::DataType::kBytes, {std::ssize(elements)}};
  for (const std::string& each : elements) serving::AppendBytesElement(each, tensor.data);
  return tensor;
}

class LlmModelTest : public testing::Test {
 protected:
  LlmModelTest() {
    const auto loader = [this](const EngineOptions&) {
      return std::make_unique<FakeEngine>(generation);
    };
    h.model = Must(serving::LlmModel::Load(serving::LanguageSpec("chat"), loader,
                                           {.max_unsent_bytes = 1 << 20}, h.executor));
  }

  Request Streamed(const std::string& text) const {
    return {
        .carrier = carrier,
        .inputs = {Strings("text_input", {text}), {"stream", serving::DataType::kBool, {1}, "\1"}}};
  }

  void End() { std::exchange(generation, {}).done(Answer{.candidates = {{}}}); }

  Harness h;
  Generation generation;
  const std::shared_ptr<serving::Carrier> carrier = std::make_shared<serving::Carrier>();
};

TEST_F(LlmModelTest, JoinsPiecesForAClientThatIsBehindAndRefusesOneThatHasStoppedReading) {
  const auto responses = h.Send(Streamed("Hi"));
  generation.on_piece({.text = "a"});
  carrier->set_unsent_bytes(2 << 20);
  for (int i = 0; i < 1000; ++i) generation.on_piece({.text = "b"});
  EXPECT_EQ(responses->size(), 1);
  EXPECT_THAT(h.Ask(Streamed("Hi")).status, Fails(absl::StatusCode::kResourceExhausted, "read"));
  carrier->set_unsent_bytes(0);
  generation.on_piece({.text = "c"});
  generation.on_piece({.text = "d", .finish_reason = FinishReason::kLength});
  End();
  ASSERT_EQ(responses->size(), 3);
  EXPECT_EQ(Output(responses->at(1), "text_output"), std::string(1000, 'b') + "c");
  EXPECT_EQ(Output(responses->at(2), "text_output"), "d");
  EXPECT_EQ(Output(responses->at(2), "finish_reason"), "length");
}

TEST_F(LlmModelTest, PutsMediaAtTheirMarkersOrFirst) {
  Request request = Streamed("");
  request.inputs.push_back(Strings("image", {"1", "2"}));
  request.inputs.push_back(Strings("audio", {"3"}));
  const auto parts_of = [&](const char* text) {
    request.inputs[0] = Strings("text_input", {text});
    h.Send(request);
    std::vector<std::string> parts;
    parts.reserve(generation.content.parts.size());
    for (const Part& part : generation.content.parts) parts.push_back(part.bytes);
    End();
    return parts;
  };
  EXPECT_THAT(parts_of("a<image><audio>b<image>"), testing::ElementsAre("a", "1", "3", "b", "2"));
  EXPECT_THAT(parts_of("a<audio>"), testing::ElementsAre("1", "2", "a", "3"));
  request.inputs.pop_back();
  EXPECT_THAT(parts_of("a<audio>"), testing::ElementsAre("1", "2", "a<audio>"));
  for (const char* text : {"<image>", "<image><image><image>"}) {
    request.inputs[0] = Strings("text_input", {text});
    EXPECT_THAT(h.Ask(request).status, Fails(absl::StatusCode::kInvalidArgument, "markers"));
  }
}

TEST_F(LlmModelTest, ASessionMayBeIdleForHalfAnHour) {
  EXPECT_TRUE(h.Ask({.sequence_id = 1U, .start = true}).status.ok());
  h.clock.Advance(30min - 1s);
  EXPECT_EQ(h.table->open_sequences(), 1);
  h.clock.Advance(1s);
  EXPECT_EQ(h.table->open_sequences(), 0);
}

TEST_F(LlmModelTest, AShutdownWaitsForAPausedStreamButNotForASessionThatRests) {
  const serving::ModelHandle chat = std::exchange(h.model, h.Load(serving::SpeechSpec("speech")));
  h.Ask(Chunk(1U, kStart, {1}));
  h.model = chat;
  h.Ask({.sequence_id = 1U, .start = true});
  h.clock.Advance(4s);
  EXPECT_EQ(h.table->active_sequences(), 2);
  h.clock.Advance(1s);
  EXPECT_EQ(h.table->active_sequences(), 1);
  Request request = Streamed("Hi");
  request.sequence_id = 1U;
  h.Send(request);
  EXPECT_EQ(h.table->active_sequences(), 2);
  End();
  EXPECT_EQ(h.table->active_sequences(), 2);
}

TEST_F(LlmModelTest, AnswersATypedRequestWithTypedEvents) {
  const auto responses =
      h.SendTyped({.body = serving::Generation{.content = "Hi", .stream = true}});
  EXPECT_EQ(generation.content.parts.at(0).bytes, "Hi");
  generation.on_piece({.text = "a", .tokens = {7}});
  generation.on_piece({.text = "b", .finish_reason = FinishReason::kLength});
  End();
  ASSERT_EQ(responses->size(), 2);
  const auto& first = std::get<serving::GenerationEvent>(responses->front().event);
  const auto& last = std::get<serving::GenerationEvent>(responses->back().event);
  EXPECT_THAT(first.deltas.at(0).piece.tokens, testing::ElementsAre(7));
  EXPECT_EQ(last.deltas.at(0).piece.text, "b");
  EXPECT_EQ(last.deltas.at(0).piece.finish_reason, FinishReason::kLength);
  EXPECT_TRUE(std::holds_alternative<Answer>(last.result));
}

TEST_F(LlmModelTest, BlamesTheModelForAChatWithoutATemplate) {
  const Chat chat{.turns = {{.message = {"user", "Hi"}}}};
  const auto responses = h.SendTyped({.body = serving::Generation{.chat = chat}});
  EXPECT_EQ(BlamedField(responses->at(0).status), "model");
}

}  // namespace
}  // namespace parley::test
