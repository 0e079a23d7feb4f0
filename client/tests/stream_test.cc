#include <random>

#include "fake_transport.h"

namespace parley::client::test {
namespace {

using namespace std::chrono_literals;

class StreamTest : public FakeServerTest {
 protected:
  StreamTest() {
    options.on_response = results.Callback();
    options.on_end = ends.Callback();
  }

  void Start() {
    stream = client->StartStream(options).value();
    peer = server->streams.Take();
  }

  void AnswerOne() { peer->Respond(InStream(Echo(peer->Receive().value()))); }

  Mailbox<InferResult> results;
  Mailbox<Status> ends;
  StreamOptions options;
  std::shared_ptr<FakeStream> peer;
  Stream stream;
};

TEST_F(StreamTest, SendingWithNoStreamIsAnError) {
  EXPECT_THAT(stream.Send(Number(1)), Fails(StatusCode::kFailedPrecondition, "no stream"));
  EXPECT_THAT(stream.Finish(), Fails(StatusCode::kFailedPrecondition, "no stream"));
  EXPECT_FALSE(stream.Read());
}

TEST_F(StreamTest, StartsAgainAfterItHasStopped) {
  Start();
  for (int round = 0; round < 3; ++round) {
    std::thread echo([&] { peer->EchoToEnd(); });
    EXPECT_THAT(stream.Send(Number(round)), IsOk());
    EXPECT_THAT(stream.Finish(), IsOk());
    echo.join();
    EXPECT_EQ(NumberOf(results.Take()), round);
    EXPECT_THAT(ends.Take(), IsOk());
    EXPECT_THAT(stream.Send(Number(9)), Fails(StatusCode::kFailedPrecondition, "closed"));
    ASSERT_THAT(stream.Restart(), IsOk());
    peer = server->streams.Take();
  }
}

TEST_F(StreamTest, OnEndLearnsOfALostServerAndMayRestart) {
  options.on_end = [&](const Status& status) {
    ends.Put(status.code() == StatusCode::kUnavailable ? stream.Restart() : status);
  };
  Start();
  peer->End({StatusCode::kUnavailable, "gone"});
  EXPECT_THAT(ends.Take(), IsOk());
  peer = server->streams.Take();
  EXPECT_THAT(stream.Send(Number(4)), IsOk());
  AnswerOne();
  EXPECT_EQ(NumberOf(results.Take()), 4);
}

TEST_F(StreamTest, AFailureComesAfterTheResponsesBeforeIt) {
  options.on_response = nullptr;
  Start();
  for (int i = 0; i < 3; ++i) stream.Send(Number(i));
  AnswerOne();
  peer->End({StatusCode::kUnavailable, "gone"});
  EXPECT_THAT(stream.Send(Number(9)), Fails(StatusCode::kUnavailable, "gone"));
  EXPECT_THAT(stream.Finish(), Fails(StatusCode::kUnavailable, "gone"));
  EXPECT_EQ(NumberOf(stream.Read().value()), 0);
  EXPECT_FALSE(stream.Read());
  EXPECT_EQ(client->statistics().failed_requests, 2);
}

TEST_F(StreamTest, ARequestsErrorLeavesTheStreamOpen) {
  Start();
  peer->Respond(Rejection("a", "NOT_FOUND: no such model"));
  peer->Respond(Rejection("b", "Request for unknown model: x"));
  const InferResult first = results.Take();
  EXPECT_EQ(first.status().ToString(), "NOT_FOUND: no such model");
  EXPECT_EQ(first.status().code(), StatusCode::kNotFound);
  EXPECT_EQ(first.id(), "a");
  EXPECT_TRUE(first.final());
  EXPECT_THAT(results.Take(), Fails(StatusCode::kUnknown, "unknown model"));
  EXPECT_TRUE(stream.running());
  peer->Respond(Message{Buffer::Own(std::string("\x12\x7f"))});
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kDataLoss, "not a valid"));
}

TEST_F(StreamTest, WaitsHaveTimeouts) {
  options.on_response = nullptr;
  Start();
  EXPECT_THAT(stream.Read(1ms).value(), Fails(StatusCode::kDeadlineExceeded, "no response"));
  EXPECT_TRUE(stream.running());
  EXPECT_THAT(stream.Finish(1ms), Fails(StatusCode::kDeadlineExceeded, "did not finish"));
  EXPECT_EQ(ends.size(), 1);
}

TEST_F(StreamTest, TheSendQueueIsBounded) {
  Mailbox<bool> room;
  options.max_queued_messages = 2;
  options.send_timeout = 1ms;
  options.on_room = [&] { room.Put(true); };
  Start();
  for (int i = 0; i < 3; ++i) EXPECT_THAT(stream.TrySend(Number(i)), IsOk());  // one is in flight
  EXPECT_THAT(stream.TrySend(Number(9)), Fails(StatusCode::kResourceExhausted, "full"));
  EXPECT_THAT(stream.Send(Number(9)), Fails(StatusCode::kResourceExhausted, "full"));
  AnswerOne();
  room.Take();
  EXPECT_THAT(stream.TrySend(Number(3)), IsOk());
  for (int i = 0; i < 3; ++i) AnswerOne();
  for (int i = 0; i < 4; ++i) EXPECT_EQ(NumberOf(results.Take()), i);
}

TEST_F(StreamTest, UnreadResponsesPauseReading) {
  options.on_response = nullptr;
  options.max_queued_bytes = 1;
  Start();
  peer->Respond(EmptyFinal("a"));
  EXPECT_FALSE(peer->reading());
  EXPECT_THAT(stream.Finish(), Fails(StatusCode::kFailedPrecondition, "Read them"));
  EXPECT_EQ(stream.Read()->id(), "a");
  EXPECT_TRUE(peer->reading());
}

TEST_F(StreamTest, ThreadsShareATightStreamAndEachKeepsItsOrder) {
  options.max_queued_messages = 2;
  Start();
  std::thread echo([&] { peer->EchoToEnd(); });
  OnThreads(4, [&](int thread) {
    for (int i = 0; i < 200; ++i) EXPECT_THAT(stream.Send(Number(i * 4 + thread)), IsOk());
  });
  EXPECT_THAT(stream.Finish(), IsOk());
  echo.join();
  ASSERT_EQ(results.size(), 800);
  std::vector<int> next(4);
  while (results.size() > 0) {
    const int number = NumberOf(results.Take());
    ASSERT_EQ(number / 4, next[number % 4]++);
  }
}

TEST_F(StreamTest, StatisticsFollowEachRequestOfADecoupledModel) {
  Start();
  const auto start = internal::Clock::now();
  stream.Send(Number(1));
  const pb::ModelInferRequest slow = peer->Receive().value();
  std::this_thread::sleep_for(20ms);  // only widens the gap that the bounds below check
  const auto second_start = internal::Clock::now();
  stream.Send(Number(2));
  const pb::ModelInferRequest quick = peer->Receive().value();
  EXPECT_NE(slow.id(), quick.id());
  for (int i = 0; i < 3; ++i) peer->Respond(InStream(Echo(quick), false));
  EXPECT_EQ(client->statistics().completed_requests, 0);
  peer->Respond(EmptyFinal(quick.id()));
  const Statistics one = client->statistics();
  EXPECT_EQ(one.completed_requests, 1);
  EXPECT_EQ(one.responses, 3);
  EXPECT_LE(one.total_time, internal::Clock::now() - second_start);
  EXPECT_LT(one.first_response_time, one.total_time);
  EXPECT_LT(one.send_time + one.receive_time, one.total_time);

  peer->Respond(EmptyFinal(slow.id()));
  const Statistics two = client->statistics();
  EXPECT_EQ(two.completed_requests, 2);
  EXPECT_EQ(two.responses, 3);
  EXPECT_GE(two.total_time - one.total_time, 20ms);
  EXPECT_LE(two.total_time - one.total_time, internal::Clock::now() - start);
  EXPECT_EQ(results.Take().id(), "");
}

TEST_F(StreamTest, ACallbackMayDestroyItsStreamOrItsClient) {
  for (const bool destroy_client : {false, true}) {
    Mailbox<bool> go;
    int responses = 0;
    options.on_response = [&](const InferResult&) {
      ++responses;
      go.Take();
      EXPECT_THAT(stream.Finish(), Fails(StatusCode::kFailedPrecondition, "callback"));
      if (destroy_client) return client.reset();
      stream = Stream();
    };
    Start();
    peer->Respond(EmptyFinal("a"));
    peer->Respond(EmptyFinal("b"));
    go.Put(true);
    EXPECT_THAT(ends.Take(), Fails(StatusCode::kCancelled, "destroyed"));
    EXPECT_EQ(responses, 1);
  }
  EXPECT_THAT(stream.Restart(), Fails(StatusCode::kCancelled, "client was destroyed"));
}

TEST_F(StreamTest, TwoCallbacksMayDestroyEachOthersStreams) {
  Stream streams[2];
  Mailbox<bool> arrived[2];
  for (int i = 0; i < 2; ++i) {
    options.on_response = [&, i](const InferResult&) {
      arrived[i].Put(true);
      arrived[1 - i].Take();
      streams[1 - i] = Stream();
    };
    streams[i] = client->StartStream(options).value();
  }
  for (int i = 0; i < 2; ++i) server->streams.Take()->Respond(EmptyFinal("a"));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(ends.Take(), Fails(StatusCode::kCancelled, "destroyed"));
  client.reset();
}

TEST_F(StreamTest, AThrowingCallbackEndsOnlyItsStream) {
  ClientOptions quiet;
  quiet.on_callback_error = [](const Status&) {};
  client = NewClient(quiet);
  const Stream other = client->StartStream().value();
  server->streams.Take();
  options.on_response = [](const InferResult&) { throw std::runtime_error("out of cheese"); };
  Start();
  peer->Respond(EmptyFinal("a"));
  peer->End();
  EXPECT_THAT(stream.Finish(), Fails(StatusCode::kInternal, "out of cheese"));
  EXPECT_THAT(ends.Take(), Fails(StatusCode::kInternal, "out of cheese"));
  EXPECT_TRUE(other.running());
}

TEST_F(StreamTest, ADetachedStreamRunsToItsEndAndThenFreesItsCallbacks) {
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watcher = token;
  options.on_room = [token = std::move(token)] {};
  Start();
  options = {};
  stream.Send(Number(1));
  stream.CloseSend();
  stream.Detach();
  peer->EchoToEnd();
  EXPECT_EQ(NumberOf(results.Take()), 1);
  EXPECT_THAT(ends.Take(), IsOk());
  client.reset();
  EXPECT_TRUE(watcher.expired());
}

TEST_F(StreamTest, EachStartGetsOneEndAmidRandomUse) {
  for (int round = 0; round < 20; ++round) {
    std::atomic<size_t> starts = 1;
    options.max_queued_messages = 2;
    options.send_timeout = 100us;
    Start();
    std::thread echo([&] { peer->EchoToEnd(); });
    OnThreads(3, [&](int thread) {
      std::mt19937 random(round * 3 + thread);
      for (int i = 0; i < 30; ++i) {
        const unsigned choice = random() % 40;
        if (choice == 0) stream.Cancel();
        if (choice == 1) stream.Finish(100us);
        if (choice == 2 && stream.Restart().ok()) ++starts;
        if (choice > 2) stream.Send(Number(i));
      }
    });
    stream = Stream();
    echo.join();
    ASSERT_EQ(ends.size(), starts);
    while (ends.size() > 0) ends.Take();
    while (server->streams.size() > 0) server->streams.Take();
  }
}

}  // namespace
}  // namespace parley::client::test
