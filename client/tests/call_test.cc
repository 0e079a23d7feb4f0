#include <random>

#include "fake_transport.h"

namespace parley::client::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Pair;
using CallTest = FakeServerTest;

TEST_F(CallTest, ThreadsShareOneClient) {
  AnswerAllCalls();
  OnThreads(4, [&](int thread) {
    for (int i = thread * 100; i < thread * 100 + 100; ++i) {
      EXPECT_EQ(NumberOf(client->Infer(Number(i))), i);
      const auto check = [i](const InferResult& result) { EXPECT_EQ(NumberOf(result), -i); };
      EXPECT_THAT(client->AsyncInfer(Number(-i), check).Wait(), IsOk());
    }
  });
  EXPECT_EQ(client->statistics().completed_requests, 800);
  EXPECT_EQ(client->statistics().responses, 800);
}

TEST_F(CallTest, DestroyingTheClientCancelsItsThreePendingCalls) {
  Mailbox<InferResult> results;
  for (int i = 0; i < 3; ++i) client->AsyncInfer(Number(i), results.Callback());
  client.reset();
  ASSERT_EQ(results.size(), 3);
  for (int i = 0; i < 3; ++i)
    EXPECT_THAT(results.Take(), Fails(StatusCode::kCancelled, "destroyed"));
}

TEST_F(CallTest, AnEmptyBatchGetsOneCallback) {
  Mailbox<std::vector<InferResult>> results;
  client->AsyncInferMulti({}, results.Callback());
  EXPECT_TRUE(client->InferMulti({}).empty());
  client.reset();
  ASSERT_EQ(results.size(), 1);
  EXPECT_TRUE(results.Take().empty());
}

TEST_F(CallTest, ABatchKeepsItsOrderAndEachRequestHasItsOwnFate) {
  std::vector<InferRequest> requests = {Number(0), Number(1, "b"), Number(2), Number(3)};
  requests[2].model = "\xff";
  Mailbox<std::vector<InferResult>> results;
  const Call call = client->AsyncInferMulti(requests, results.Callback());
  const auto first = server->calls.Take();
  server->calls.Take();
  server->calls.Take()->Answer();
  call.Cancel(1);
  call.Cancel(99);
  first->Answer();
  const std::vector<InferResult> all = results.Take();
  ASSERT_EQ(all.size(), 4);
  EXPECT_EQ(NumberOf(all[0]), 0);
  EXPECT_THAT(all[1], Fails(StatusCode::kCancelled, "cancelled"));
  EXPECT_EQ(all[1].id(), "b");
  EXPECT_THAT(all[2], Fails(StatusCode::kInvalidArgument, "model's name"));
  EXPECT_EQ(NumberOf(all[3]), 3);
  EXPECT_EQ(client->statistics().failed_requests, 2);
}

TEST_F(CallTest, ABatchSendsTheRequestsOfASequenceInTurn) {
  std::vector<InferRequest> requests = {Number(0, "a1"), Number(1, "a2"), Number(2, "b1")};
  requests[0].sequence_id = requests[1].sequence_id = uint64_t{7};
  requests[2].sequence_id = "7";
  const Call call = client->AsyncInferMulti(requests, nullptr);
  ASSERT_EQ(server->calls.size(), 2);
  server->calls.Take()->Answer();
  for (const char* id : {"b1", "a2"}) {
    const auto next = server->calls.Take();
    EXPECT_EQ(next->request().id(), id);
    next->Answer();
  }
  EXPECT_THAT(call.Wait(), IsOk());
}

TEST_F(CallTest, ACallbackMayDestroyTheClient) {
  Mailbox<InferResult> results;
  const Call pending = client->AsyncInfer(Number(1), results.Callback());
  const Call destroyer = client->AsyncInfer(Number(2), [&](const InferResult&) { client.reset(); });
  server->calls.Take();
  server->calls.Take()->Answer();
  EXPECT_THAT(destroyer.Wait(), IsOk());
  EXPECT_THAT(results.Take(), Fails(StatusCode::kCancelled, "destroyed"));
  pending.Cancel();
}

TEST_F(CallTest, ACallbackMayBeTheClientsLastOwner) {
  auto owned = std::make_shared<Client>(NewClient());
  const std::weak_ptr<Client> watcher = owned;
  const Call call = owned->AsyncInfer(Number(1), [owned](const InferResult&) {});
  owned.reset();
  server->calls.Take()->Answer();
  EXPECT_THAT(call.Wait(), IsOk());
  EXPECT_TRUE(watcher.expired());
}

TEST_F(CallTest, ACallThatStartsDuringDestructionIsCancelledAndAwaited) {
  Mailbox<InferResult> results;
  const Client& dying = *client;
  dying.AsyncInfer(Number(1), [&](const InferResult&) {
    results.Put(dying.Infer(Number(2)));
    dying.AsyncInfer(Number(3), results.Callback());
  });
  client.reset();
  ASSERT_EQ(results.size(), 2);
  EXPECT_THAT(results.Take(), Fails(StatusCode::kCancelled, "destroyed"));
  EXPECT_THAT(results.Take(), Fails(StatusCode::kCancelled, "destroyed"));
}

TEST_F(CallTest, CallbacksMayBlockOnEachOther) {
  AnswerAllCalls();
  // Each holds a thread until the next has run, and there are more of them than usual threads.
  const int depth = static_cast<int>(std::thread::hardware_concurrency()) + 8;
  std::atomic<int> reached = 0;
  std::function<void(InferResult)> descend = [&](const InferResult&) {
    EXPECT_EQ(NumberOf(client->Infer(Number(5))), 5);
    EXPECT_EQ(NumberOf(client->InferMulti({Number(6)})[0]), 6);
    if (++reached < depth) client->AsyncInfer(Number(0), descend).Wait();
  };
  EXPECT_THAT(client->AsyncInfer(Number(0), descend).Wait(), IsOk());
  EXPECT_EQ(reached, depth);
}

TEST_F(CallTest, SerialCallbacksNeverOverlapAndCannotAwaitEachOther) {
  ClientOptions options;
  options.serial_callbacks = true;
  client = NewClient(options);
  AnswerAllCalls();
  int count = 0;  // unguarded, for the thread sanitizer
  std::vector<Call> calls(200);
  for (Call& call : calls)
    call = client->AsyncInfer(Number(1), [&](const InferResult&) { ++count; });
  for (const Call& call : calls) call.Wait();
  EXPECT_EQ(count, 200);

  Mailbox<Status> waits;
  client->AsyncInfer(Number(1), [&](const InferResult&) {
    EXPECT_THAT(client->InferMulti({Number(2)})[0], IsOk());
    waits.Put(client->AsyncInfer(Number(3), nullptr).Wait());
  });
  EXPECT_THAT(waits.Take(), Fails(StatusCode::kFailedPrecondition, "callback"));
}

TEST_F(CallTest, AThrowingCallbackIsReported) {
  AnswerAllCalls();
  const auto thrower = [](const InferResult&) { throw std::runtime_error("out of cheese"); };
  testing::internal::CaptureStderr();
  EXPECT_THAT(client->AsyncInfer(Number(1), thrower).Wait(),
              Fails(StatusCode::kInternal, "cheese"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("out of cheese"));

  Mailbox<Status> errors;
  ClientOptions options;
  options.on_callback_error = errors.Callback();
  NewClient(options).AsyncInfer(Number(1), thrower);
  EXPECT_THAT(errors.Take(), Fails(StatusCode::kInternal, "cheese"));
}

TEST_F(CallTest, PendingRequestsHaveALimit) {
  ClientOptions options;
  options.max_pending_requests = 2;
  client = NewClient(options);
  Mailbox<InferResult> results;
  for (int i = 0; i < 3; ++i) client->AsyncInfer(Number(i), results.Callback());
  EXPECT_THAT(results.Take(), Fails(StatusCode::kResourceExhausted, "max_pending_requests"));
  server->calls.Take()->Answer();
  EXPECT_EQ(NumberOf(results.Take()), 0);
  client->AsyncInfer(Number(3), results.Callback());
  EXPECT_EQ(server->calls.size(), 2);
  client.reset();
}

TEST_F(CallTest, OptionsWinOverDefaults) {
  ClientOptions options;
  options.defaults = {1h, {{"Key", "default"}, {"other", "kept"}}, Compression::kGzip, true};
  client = NewClient(options);
  const auto settings = [&](const InferRequest& request, const CallOptions& call) {
    client->AsyncInfer(request, nullptr, call);
    return server->calls.Take()->settings;
  };
  const auto hours = [](const CallSettings& call) {
    return std::chrono::round<std::chrono::hours>(*call.deadline -
                                                  std::chrono::system_clock::now());
  };
  InferRequest request = Number(1);
  EXPECT_EQ(hours(settings(request, {})), 1h);
  EXPECT_EQ(settings(request, {}).compression, Compression::kGzip);
  const CallOptions call = {2h, {{"KEY", "mine"}}, Compression::kNone, false};
  const CallSettings merged = settings(request, call);
  EXPECT_EQ(hours(merged), 2h);
  EXPECT_THAT(merged.headers, ElementsAre(Pair("key", "mine"), Pair("other", "kept")));
  EXPECT_EQ(merged.compression, Compression::kNone);
  EXPECT_FALSE(merged.wait_for_ready);
  request.timeout = std::chrono::microseconds::max();
  EXPECT_GT(hours(settings(request, call)), 10000h);
}

TEST_F(CallTest, BadHeadersAndNamesAreErrors) {
  for (const Headers& headers : {Headers{{"a b", "x"}}, {{"", "x"}}, {{"a", "x\r\ny"}}}) {
    CallOptions options;
    options.headers = headers;
    EXPECT_THAT(client->Infer(Number(1), options), Fails(StatusCode::kInvalidArgument, "header"));
    EXPECT_THAT(client->IsServerLive(options), Fails(StatusCode::kInvalidArgument, "header"));
  }
  EXPECT_THAT(client->LoadModel("\xc0\x80"), Fails(StatusCode::kInvalidArgument, "UTF-8"));
  EXPECT_EQ(server->calls.size(), 0);
}

TEST_F(CallTest, AnUnansweredProbeEndsWhatIsPending) {
  ClientOptions options;
  options.liveness = {1ms, 3000ms};
  client = NewClient(options);
  Stream stream = client->StartStream().value();
  const auto answered = server->calls.Take();
  EXPECT_EQ(answered->method, "/inference.GRPCInferenceService/ServerLive");
  answered->End({});
  const auto unanswered = server->calls.Take();
  EXPECT_TRUE(stream.running());
  std::thread caller([&] {
    EXPECT_THAT(client->Infer(Number(1)), Fails(StatusCode::kUnavailable, "not answered"));
  });
  server->calls.Take();
  unanswered->End({StatusCode::kDeadlineExceeded, ""});
  caller.join();
  EXPECT_THAT(stream.Finish(), Fails(StatusCode::kUnavailable, "fake:1 has not answered for 3 s"));
}

TEST_F(CallTest, EveryCallbackRunsOnceAmidCancelsAndDestruction) {
  AnswerAllCalls();
  for (int round = 0; round < 30; ++round) {
    std::atomic<int> callbacks = 0;
    client = NewClient();
    OnThreads(3, [&](int thread) {
      std::mt19937 random(round * 3 + thread);
      for (int i = 0; i < 10; ++i) {
        std::vector<InferRequest> requests(random() % 4, Number(i));
        for (InferRequest& request : requests) request.sequence_id = uint64_t{random() % 2};
        const Call call = client->AsyncInferMulti(requests, [&](const auto&) { ++callbacks; });
        if (random() % 2 == 0) call.Cancel();
      }
    });
    client.reset();
    ASSERT_EQ(callbacks, 30);
  }
}

}  // namespace
}  // namespace parley::client::test
