// The helpers when their server is lost. The test plays the clock too.
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <future>
#include <numeric>

#include "fake_transport.h"
#include "parley/client/session.h"
#include "parley/client/speech.h"

namespace parley::client::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using Op = SessionRequest::Op;
using Request = pb::ModelInferRequest;

Status Gone() { return {StatusCode::kUnavailable, "the socket closed"}; }

int64_t SequenceOf(const Request& request) {
  return request.parameters().at("sequence_id").int64_param();
}

class ReconnectTest : public FakeServerTest {
 protected:
  ReconnectTest() {
    client = Client(std::make_shared<internal::Core>(
        "fake:1", ClientOptions(), server,
        [this](std::chrono::microseconds delay, const internal::Task& task) {
          delay == 0s ? task() : timers.Put({delay, task});
        }));
  }

  // Lets the next attempt's time come, and gives its delay.
  std::chrono::microseconds Reconnect() {
    const auto [delay, task] = timers.Take();
    task();
    peer = server->streams.Take();
    return delay;
  }

  Request Next() { return peer->Receive().value(); }

  Mailbox<std::pair<std::chrono::microseconds, internal::Task>> timers;
  std::shared_ptr<FakeStream> peer;
};

class SpeechReconnectTest : public ReconnectTest {
 protected:
  SpeechReconnectTest() {
    options.sample_rate = 1000;  // so a sample is a millisecond
    options.reconnect.emplace();
    options.on_result = results.Callback();
    options.on_end = ends.Callback();
  }

  void Open() {
    stream = SpeechStream::Open(*client, {"kaldi"}, options).value();
    peer = server->streams.Take();
  }

  // The samples count up from 0. Their memory is reused, as a caller's may be.
  void Write(size_t count) {
    std::iota(buffer.begin(), buffer.end(), static_cast<float>(written));
    written += count;
    ASSERT_THAT(stream.Write(buffer.data(), count), IsOk());
  }

  void WriteAnswered(size_t count) {
    Write(count);
    peer->Respond(EmptyFinal(Next().id()));
    results.Take();
  }

  static std::string Json(bool final, int segment, const std::string& start,
                          const std::string& end) {
    return std::string(R"({"final":)") + (final ? "true" : "false") + R"(,"segment":)" +
           std::to_string(segment) + R"(,"start":)" + start + R"(,"end":)" + end +
           R"(,"text":"a \"end\":1","words":[{"word":"end","start":)" + start + "}]}";
  }

  static bool SameJson(const std::string& first, const std::string& second) {
    namespace util = google::protobuf::util;
    google::protobuf::Struct a;
    google::protobuf::Struct b;
    return util::JsonStringToMessage(first, &a).ok() &&
           util::JsonStringToMessage(second, &b).ok() && util::MessageDifferencer::Equals(a, b);
  }

  static std::vector<float> Samples(const Request& request) { return InputOf<float>(request, 0); }

  Mailbox<SpeechResult> results;
  Mailbox<Status> ends;
  std::vector<float> buffer = std::vector<float>(64);
  size_t written = 0;
  SpeechOptions options;
  SpeechStream stream;
};

TEST_F(SpeechReconnectTest, SendsAllAgainIfNoResultWasFinalAndAnswersEachChunkOnce) {
  options.parameters["language"] = std::string("de");
  Open();
  WriteAnswered(2);
  Write(1);
  const Request lost = Next();
  peer->End(Gone());
  Write(1);
  Reconnect();

  const Request repeated = Next();
  EXPECT_THAT(Samples(repeated), ElementsAre(0, 1));
  EXPECT_TRUE(Has(repeated, "sequence_start") && Has(repeated, "language"));
  EXPECT_NE(SequenceOf(repeated), SequenceOf(lost));
  peer->Respond(WithTexts(repeated.id(), {{"TEXT", "old news"}}));
  for (const int chunk : {1, 2}) {
    const Request request = Next();
    EXPECT_THAT(Samples(request), ElementsAre(chunk + 1));
    EXPECT_FALSE(Has(request, "sequence_start"));
    peer->Respond(WithTexts(request.id(), {{"TEXT", "news"}}));
    const SpeechResult result = results.Take();
    EXPECT_TRUE(result.chunk_done && result.text == "news");
    EXPECT_EQ(result.chunk, chunk);
  }

  auto finished = std::async([this] { return stream.Finish(); });
  const Request last = Next();
  EXPECT_EQ(SequenceOf(last), SequenceOf(repeated));
  peer->Respond(WithTexts(last.id(), {{"TEXT", "all"}}));
  peer->EchoToEnd();
  EXPECT_EQ(finished.get().value().text, "all");
  EXPECT_THAT(ends.Take(), IsOk());
}

TEST_F(SpeechReconnectTest, GoesOnAfterTheLastFinalResultAndKeepsTheRecordingsTimes) {
  options.parameters["segments"] = true;
  options.partial_outputs = {"RESULT", "CTM"};
  Open();
  Write(32);
  const Request first = Next();
  peer->Respond(WithTexts(first.id(), {{"RESULT", Json(true, 0, "0.000", "0.030")}}, false));
  peer->Respond(WithTexts(first.id(), {{"RESULT", Json(false, 1, "0.030", "0.032")}}));
  results.Take();
  results.Take();
  peer->End(Gone());
  Write(1);
  Reconnect();

  const Request repeated = Next();
  EXPECT_THAT(Samples(repeated), ElementsAre(30, 31));
  peer->Respond(WithTexts(
      repeated.id(),
      {{"RESULT", Json(true, 0, "0.000", "0.001")}, {"CTM", "7 0 0.99 0.10 end 1.00\n"}}, false));
  const SpeechResult result = results.Take();
  EXPECT_TRUE(SameJson(result.json.value(), Json(true, 1, "0.030", "0.031"))) << *result.json;
  EXPECT_EQ(result.ctm, std::to_string(SequenceOf(first)) + " 1 1.02 0.10 end 1.00\n");
  EXPECT_FALSE(result.chunk_done);

  // Lost again, with a result that is ahead of its request's answer.
  peer->End(Gone());
  Reconnect();
  EXPECT_THAT(Samples(Next()), ElementsAre(31));
  EXPECT_THAT(Samples(Next()), ElementsAre(32));
}

TEST_F(SpeechReconnectTest, AsksForTheResultThatItNeedsAndHidesIt) {
  Open();
  SpeechChunk chunk{Buffer::Own(std::vector<float>(5))};
  chunk.parameters["finalize"] = true;
  ASSERT_THAT(stream.Push(chunk), IsOk());
  const Request request = Next();
  ASSERT_EQ(request.outputs_size(), 2);
  EXPECT_EQ(request.outputs(1).name(), "RESULT");
  peer->Respond(WithTexts(request.id(), {{"TEXT", "a"}, {"RESULT", Json(true, 0, "0", "0.005")}}));
  EXPECT_EQ(results.Take().json, std::nullopt);
  peer->End(Gone());
  Write(1);
  Reconnect();
  const Request next = Next();
  EXPECT_THAT(Samples(next), ElementsAre(0));
  EXPECT_TRUE(Has(next, "sequence_start") && !Has(next, "finalize"));
}

TEST_F(SpeechReconnectTest, ResumesEachUnansweredRecordingEvenAfterFinish) {
  Open();
  ASSERT_THAT(stream.Push({Buffer::Own(std::vector<float>{9}), true}), IsOk());
  Write(1);
  auto finished = std::async([this] { return stream.Finish(); });
  while (peer->Receive()) {
  }
  peer->End({StatusCode::kInternal, "reset by a proxy"});
  Reconnect();
  const std::vector<Request> requests = {Next(), Next(), Next()};
  EXPECT_TRUE(Has(requests[0], "sequence_start") && Has(requests[0], "sequence_end"));
  EXPECT_TRUE(Has(requests[1], "sequence_start") && Has(requests[2], "sequence_end"));
  EXPECT_NE(SequenceOf(requests[0]), SequenceOf(requests[1]));
  for (const Request& request : requests) peer->Respond(WithTexts(request.id(), {{"TEXT", "a"}}));
  peer->EchoToEnd();
  EXPECT_EQ(finished.get().value().recording, 1);
}

TEST_F(SpeechReconnectTest, BacksOffFromRefusalsAndGivesUpWithTheCause) {
  options.reconnect->max_attempts = 3;
  options.reconnect->max_delay = 300ms;
  Open();
  Write(1);
  for (const auto most : {100ms, 200ms, 300ms}) {
    peer->Respond(Rejection(Next().id(), "UNAVAILABLE: the server is full"));
    const auto delay = Reconnect();
    EXPECT_TRUE(delay >= most / 2 && delay <= most) << delay.count();
  }
  peer->Respond(Rejection(Next().id(), "UNAVAILABLE: the server is full"));
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kUnavailable, "is full); gave up after 3 attempts"));
  EXPECT_EQ(results.size(), 0);
}

TEST_F(SpeechReconnectTest, AnAnswerRenewsTheAttempts) {
  options.reconnect->max_attempts = 1;
  Open();
  for (int i = 0; i < 3; ++i) {
    ASSERT_THAT(stream.Push({{}, true}), IsOk());
    peer->End(Gone());
    Reconnect();
    peer->Respond(EmptyFinal(Next().id()));
    EXPECT_EQ(results.Take().recording, i);
  }
}

TEST_F(SpeechReconnectTest, SaysSoIfItHasKeptTooLittle) {
  options.reconnect->max_kept_bytes = 4 * sizeof(float);
  Open();
  WriteAnswered(5);
  Write(1);
  peer->End(Gone());
  timers.Take().second();
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kUnavailable, "max_kept_bytes"));
}

TEST_F(SpeechReconnectTest, EndsOnWhatNoReplicaWouldMend) {
  Open();
  Write(1);
  peer->End({StatusCode::kUnauthenticated, "no key"});
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kUnauthenticated, "no key"));

  Open();
  Write(1);
  peer->Respond(WithTexts(Next().id(), {{"RESULT", R"({"start":"\)"}}));
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kDataLoss, "RESULT"));
  EXPECT_EQ(timers.size(), 0);
}

TEST_F(SpeechReconnectTest, CancelAndTheTimeoutEndTheWaitForAnAttempt) {
  options.call.timeout = 1h;
  for (const StatusCode code : {StatusCode::kCancelled, StatusCode::kDeadlineExceeded}) {
    Open();
    const internal::Task timeout = timers.Take().second;
    Write(1);
    peer->End(Gone());
    const internal::Task attempt = timers.Take().second;
    code == StatusCode::kCancelled ? stream.Cancel() : timeout();
    attempt();
    EXPECT_EQ(ends.Take().code(), code);
    EXPECT_EQ(server->streams.size(), 0);
  }
}

TEST_F(SpeechReconnectTest, RefusesOptionsThatCannotWork) {
  options.sample_rate = 0;
  EXPECT_THAT(SpeechStream::Open(*client, {"kaldi"}, options),
              Fails(StatusCode::kInvalidArgument, "sample_rate"));
  options.reconnect->max_attempts = 0;
  EXPECT_THAT(SpeechStream::Open(*client, {"kaldi"}, options),
              Fails(StatusCode::kInvalidArgument, "max_attempts"));
}

class SessionReconnectTest : public ReconnectTest {
 protected:
  SessionReconnectTest() { options.reconnect.emplace(); }

  void Open() {
    auto opening = std::async([this] { return Session::Open(*client, {"chat"}, options); });
    peer = server->streams.Take();
    peer->Respond(EmptyFinal(Next().id()));
    session = opening.get().value();
  }

  void Submit(const SessionRequest& request) {
    ASSERT_THAT(session.Submit(request, answers.Callback()), IsOk());
  }

  void Answered(const SessionRequest& request, const std::vector<std::string>& texts = {}) {
    Submit(request);
    peer->Respond(Texts(Next().id(), texts, true));
    ASSERT_THAT(answers.Take(), IsOk());
  }

  static SessionRequest Labelled(Op op, const std::string& label) {
    SessionRequest request{op};
    request.label = label;
    return request;
  }

  static SessionRequest From(int candidate, SessionRequest request) {
    request.candidate = candidate;
    return request;
  }

  // The op, the label or the candidate, and the strings among the inputs.
  static std::string Describe(const Request& request) {
    std::string text = request.parameters().at("op").string_param();
    if (Has(request, "label")) text += " " + request.parameters().at("label").string_param();
    if (Has(request, "candidate")) text += " candidate";
    for (int i = 0; i < request.inputs_size(); ++i) {
      if (request.inputs(i).datatype() == "BYTES")
        text += " " + request.raw_input_contents(i).substr(4);
    }
    return text;
  }

  std::string Serve(const std::string& answer = "") {
    const Request request = Next();
    peer->Respond(Texts(request.id(), {answer}, true));
    return Describe(request);
  }

  Mailbox<StatusOr<Answer>> answers;
  SessionOptions options;
  Session session;
};

TEST_F(SessionReconnectTest, RebuildsWhatIsLeftOfItsTurnsAndSendsTheUnansweredAgain) {
  options.system = "Be brief.";
  Open();
  Answered(Labelled(Op::kCheckpoint, "a"));
  Answered({Op::kGenerate, "one"}, {"x", "y"});
  Answered(From(1, Labelled(Op::kCheckpoint, "a")));
  Answered({Op::kGenerate, "undone"}, {"z"});
  Answered(Labelled(Op::kRewind, "a"));
  Answered({Op::kScore, "not kept"});
  Submit({Op::kPrefill, "refused"});
  peer->Respond(Rejection(Next().id(), "OUT_OF_RANGE: too long"));
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kOutOfRange, "too long"));
  Answered({Op::kGenerate, "two"}, {"v", "w"});
  Submit(From(1, {Op::kPrefill, "three"}));
  const uint64_t id = session.id();
  peer->End(Gone());
  Reconnect();

  const Request opening = Next();
  EXPECT_TRUE(Has(opening, "sequence_start") && Has(opening, "system"));
  EXPECT_NE(session.id(), id);
  EXPECT_EQ(SequenceOf(opening), session.id());
  peer->Respond(EmptyFinal(opening.id()));
  EXPECT_EQ(Serve("y"),
            R"(generate one {"temperature":0,"thinking_token_budget":0,"choice":["y"]})");
  EXPECT_EQ(Serve(), "checkpoint a");
  EXPECT_EQ(Serve("w"),
            R"(generate two {"temperature":0,"thinking_token_budget":0,"choice":["w"]})");
  EXPECT_EQ(Serve(), "prefill three");
  EXPECT_THAT(answers.Take(), IsOk());
}

TEST_F(SessionReconnectTest, FailsOnlyTheAnswerThatWasPartlyShown) {
  Open();
  ASSERT_THAT(session.Submit({Op::kGenerate, "one"}, answers.Callback(), [](const Answer&) {}),
              IsOk());
  Submit({Op::kPrefill, "two"});
  peer->Respond(Texts(Next().id(), {"a"}, false));
  peer->End(Gone());
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kUnavailable, "ask again"));
  Reconnect();
  EXPECT_EQ(Serve(), "status");
  EXPECT_EQ(Serve(), "prefill two");
  EXPECT_THAT(answers.Take(), IsOk());
}

TEST_F(SessionReconnectTest, ACancelEndsTheCallersRequestsAndNotTheRebuilding) {
  Open();
  Answered({Op::kPrefill, "kept"});
  Submit({Op::kPrefill, "one"});
  peer->End(Gone());
  Reconnect();
  EXPECT_EQ(Serve(), "status");
  ASSERT_THAT(session.Cancel(), IsOk());
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kCancelled, "as before"));

  Submit({Op::kPrefill, "two"});
  ASSERT_THAT(session.Cancel(), IsOk());
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kCancelled, "as before"));

  Submit({Op::kPrefill, "three"});
  Reconnect();
  EXPECT_THAT((std::vector{Serve(), Serve(), Serve()}),
              ElementsAre("status", "prefill kept", "prefill three"));
}

TEST_F(SessionReconnectTest, AnIdleSessionStaysDownAndClosesWithoutAServer) {
  Open();
  peer->End(Gone());
  EXPECT_THAT(session.Close(), IsOk());
  EXPECT_EQ(timers.size() + server->streams.size(), 0);
}

TEST_F(SessionReconnectTest, EndsRatherThanGoOnWithAnotherPast) {
  Open();
  Answered({Op::kGenerate, "one"}, {"x"});
  Submit({Op::kPrefill, "two"});
  peer->End(Gone());
  Reconnect();
  Serve();
  Serve("not x");
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kDataLoss, "cannot be rebuilt"));

  Open();
  Answered({Op::kGenerate, "one"}, {"x", "y"});
  Answered(Labelled(Op::kCheckpoint, "a"));
  Submit(From(1, {Op::kPrefill, "two"}));
  peer->End(Gone());
  timers.Take().second();
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kUnavailable, "another candidate"));

  options.reconnect->max_kept_bytes = 1000;
  Open();
  Answered({Op::kPrefill, std::string(1001, 'a')});
  Submit({Op::kDecode});
  peer->End(Gone());
  timers.Take().second();
  EXPECT_THAT(answers.Take(), Fails(StatusCode::kUnavailable, "max_kept_bytes"));
}

TEST_F(SessionReconnectTest, ACloneFollowsItsOriginalOrIsBuiltAnew) {
  Open();
  Answered({Op::kPrefill, "one"});
  const Headers original = peer->settings.headers;
  auto cloning = std::async([this] { return session.Clone(*client); });
  Serve();
  peer = server->streams.Take();
  EXPECT_EQ(peer->settings.headers, (Headers{{"parley-client", original.at("parley-client")},
                                             {"parley-sequence", original.at("parley-sequence")}}));
  peer->Respond(Rejection(Next().id(), "NOT_FOUND: it is not open"));
  Reconnect();
  EXPECT_NE(peer->settings.headers.at("parley-sequence"), original.at("parley-sequence"));
  EXPECT_THAT((std::vector{Serve(), Serve(), Serve()}),
              ElementsAre("status", "prefill one", "status"));
  EXPECT_THAT(cloning.get(), IsOk());
}

TEST_F(ReconnectTest, TheUnaryCallsOfASequenceNameItInAHeader) {
  const auto headers_of = [&](const SequenceId& id, bool start, const CallOptions& options = {}) {
    InferRequest request = Number(1);
    request.sequence_id = id;
    request.sequence_start = start;
    client->AsyncInfer(request, nullptr, options);
    return server->calls.Take()->settings.headers;
  };
  EXPECT_THAT(headers_of({}, false), IsEmpty());
  const auto token = *headers_of(uint64_t{1}, true).find("parley-client");
  EXPECT_EQ(headers_of(uint64_t{7}, true),
            (Headers{token, {"parley-sequence", "7@echo"}, {"parley-sequence-start", "1"}}));
  EXPECT_EQ(headers_of("a,\n", false), (Headers{token, {"parley-sequence", "%22a%2C%0A%22@echo"}}));
  CallOptions own;
  own.headers["Parley-Sequence"] = "mine";
  own.headers["Parley-Client"] = "me";
  EXPECT_EQ(headers_of(uint64_t{7}, true, own),
            (Headers{{"parley-client", "me"}, {"parley-sequence", "mine"}}));
}

}  // namespace
}  // namespace parley::client::test
