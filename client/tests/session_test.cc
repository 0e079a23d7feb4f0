#include "parley/client/session.h"

#include <future>

#include "fake_transport.h"

namespace parley::client::test {
namespace {

using testing::ElementsAre;
using Op = SessionRequest::Op;

std::string OpOf(const pb::ModelInferRequest& request) {
  return request.parameters().at("op").string_param();
}

class SessionTest : public FakeServerTest {
 protected:
  void Open() {
    auto opening = std::async([this] { return Session::Open(*client, {"chat"}, options); });
    peer = server->streams.Take();
    first = peer->Receive().value();
    peer->Respond(EmptyFinal(first.id()));
    session = opening.get().value();
  }

  Mailbox<Answer> pieces;
  Mailbox<StatusOr<Answer>> answers;
  SessionOptions options;
  std::shared_ptr<FakeStream> peer;
  pb::ModelInferRequest first;
  Session session;
};

TEST_F(SessionTest, OpensWithARequestOfItsOwnAndJoinsThePiecesOfEachCandidate) {
  options.system = "Be brief.";
  Open();
  EXPECT_EQ(OpOf(first), "status");
  EXPECT_EQ(first.parameters().at("system").string_param(), "Be brief.");
  EXPECT_TRUE(first.parameters().at("sequence_start").bool_param());

  ASSERT_THAT(session.Submit({Op::kGenerate, "Hi"}, answers.Callback(), pieces.Callback()), IsOk());
  const auto request = peer->Receive().value();
  EXPECT_EQ(request.parameters().at("sequence_id").int64_param(), session.id());
  peer->Respond(Texts(request.id(), {"a", ""}, false));
  peer->Respond(Texts(request.id(), {"b", "c"}, true));
  EXPECT_THAT(answers.Take()->texts, ElementsAre("ab", "c"));
  EXPECT_EQ(pieces.Take().text(), "a");
  EXPECT_EQ(pieces.Take().text(), "b");
}

TEST(SessionRequests, HoldTheirSamplingAsJson) {
  SessionRequest request;
  request.sampling.temperature = 0.25;
  request.sampling.stop = {"\"\n", "é"};
  request.sampling.logit_bias = {{7, -100}};
  const InferRequest made = MakeSessionRequest({"chat"}, request, false);
  ASSERT_EQ(made.inputs[0].name, "sampling_parameters");
  EXPECT_EQ(made.inputs[0].data[0].view().substr(4),
            R"({"temperature":0.25,"stop":["\u0022\u000a","é"],"logit_bias":{"7":-100}})");
}

TEST_F(SessionTest, AnErrorEndsOnlyItsRequestAndACancelPassesTheLimit) {
  options.max_unanswered_requests = 1;
  Open();
  ASSERT_THAT(session.Submit({Op::kGenerate, "Hi"}, answers.Callback()), IsOk());
  EXPECT_THAT(session.Prefill("more"), Fails(StatusCode::kResourceExhausted, "max_unanswered"));
  EXPECT_THAT(session.Cancel(), IsOk());
  EXPECT_THAT(session.Cancel(), IsOk());
  const auto running = peer->Receive().value();
  const auto cancel = peer->Receive().value();
  EXPECT_EQ(OpOf(cancel), "cancel");
  peer->Respond(Rejection(running.id(), "CANCELLED: stopped"));
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kCancelled, "stopped"));
  EXPECT_TRUE(session.id() != 0 && answers.size() == 0);
}

TEST_F(SessionTest, ALostServerAnswersEveryRequestOnce) {
  Open();
  for (int i = 0; i < 3; ++i)
    ASSERT_THAT(session.Submit({Op::kStatus}, answers.Callback()), IsOk());
  peer->End({StatusCode::kUnavailable, "gone"});
  for (int i = 0; i < 3; ++i) EXPECT_THAT(answers.Take(), Fails(StatusCode::kUnavailable, "gone"));
  EXPECT_THAT(session.Generate("Hi"), Fails(StatusCode::kUnavailable, "gone"));
  session = {};
  EXPECT_EQ(answers.size(), 0);
  EXPECT_THAT(session.Generate("Hi"), Fails(StatusCode::kFailedPrecondition, "Session::Open"));
}

TEST_F(SessionTest, RefusesToWaitInItsOwnCallback) {
  Open();
  const auto wait = [this](const StatusOr<Answer>&) { answers.Put(session.Generate("Hi")); };
  ASSERT_THAT(session.Submit({Op::kStatus}, wait), IsOk());
  peer->Respond(EmptyFinal(peer->Receive()->id()));
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kFailedPrecondition, "Submit"));
}

TEST_F(SessionTest, ClonesOnceEarlierRequestsAreAnsweredAndClosesWithAnEnd) {
  Open();
  auto cloning = std::async([this] { return session.Clone(*client); });
  const auto settle = peer->Receive().value();
  EXPECT_EQ(server->streams.size(), 0);
  peer->Respond(EmptyFinal(settle.id()));
  const auto other = server->streams.Take();
  const auto clone = other->Receive().value();
  EXPECT_EQ(OpOf(clone), "clone");
  EXPECT_EQ(clone.parameters().at("from").int64_param(), session.id());
  other->Respond(EmptyFinal(clone.id()));
  EXPECT_NE(cloning.get()->id(), session.id());

  auto closing = std::async([this] { return session.Close(); });
  const auto last = peer->Receive().value();
  EXPECT_TRUE(last.parameters().at("sequence_end").bool_param());
  peer->Respond(EmptyFinal(last.id()));
  peer->EchoToEnd();
  EXPECT_THAT(closing.get(), IsOk());
}

}  // namespace
}  // namespace parley::client::test
