// The client against a real server, Parley or Triton, at the address in PARLEY_CLIENT_SERVER.
//
// The server must run on this machine, in explicit control mode, with shared memory allowed, and
// have Triton's example models loaded: simple, simple_string, simple_sequence, repeat_int32 and
// custom_identity_int32.
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "parley/client/messages.h"
#include "parley/client/shared_memory.h"
#include "support.h"

namespace parley::client::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;
using Numbers = std::vector<int32_t>;

Numbers From(int32_t first) {
  Numbers numbers(16);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Numbers Values(const InferResult& result, const char* name) {
  return result.Values<int32_t>(name).value().ToVector();
}

// Its sum is From(addend), and its difference From(-addend).
InferRequest Simple(int32_t addend) {
  InferRequest request("simple");
  request.inputs = {Input::Of("INPUT0", {1, 16}, From(0)),
                    Input::Of("INPUT1", {1, 16}, Numbers(16, addend))};
  return request;
}

InferRequest Step(SequenceId id, int32_t value, bool start, bool end) {
  InferRequest request("simple_sequence");
  request.inputs = {Input::Of("INPUT", {1, 1}, Numbers{value})};
  request.sequence_id = std::move(id);
  request.sequence_start = start;
  request.sequence_end = end;
  return request;
}

InferRequest Repeat(const Numbers& values, uint32_t delay_ms = 0) {
  const Shape shape = {static_cast<int64_t>(values.size())};
  InferRequest request("repeat_int32");
  request.inputs = {Input::Of("IN", shape, values),
                    Input::Of("DELAY", shape, std::vector<uint32_t>(values.size(), delay_ms)),
                    Input::Of("WAIT", {1}, std::vector<uint32_t>{0})};
  return request;
}

Client Connect() {
  const char* address = std::getenv("PARLEY_CLIENT_SERVER");
  if (address == nullptr) throw std::runtime_error("set PARLEY_CLIENT_SERVER to HOST:PORT");
  ClientOptions options;
  options.defaults.timeout = kPatience;
  options.defaults.headers = {{"X-Suite", "conformance"}};
  options.keepalive.emplace();
  return Client::Create(address, options).value();
}

class Conformance : public testing::Test {
 protected:
  Client client = Connect();
};

TEST_F(Conformance, HealthAndMetadata) {
  EXPECT_TRUE(client.IsServerLive().value());
  EXPECT_TRUE(client.IsServerReady().value());
  EXPECT_TRUE(client.IsModelReady("simple").value());
  EXPECT_FALSE(client.IsModelReady("simple", "99").value());
  EXPECT_THAT(client.ServerMetadata()->extensions(), Contains("sequence"));
  EXPECT_THAT(client.ModelMetadata("simple")->inputs(0).shape(), ElementsAre(-1, 16));
  EXPECT_EQ(client.ModelConfig("simple", "1")->config().max_batch_size(), 8);
  EXPECT_THAT(client.ModelMetadata("absent"), Fails(StatusCode::kNotFound, "absent"));
}

TEST_F(Conformance, Infer) {
  InferRequest request = Simple(2);
  request.id = "mine";
  for (const auto compression : {Compression::kNone, Compression::kDeflate, Compression::kGzip}) {
    CallOptions options;
    options.compression = compression;
    const InferResult result = client.Infer(request, options);
    EXPECT_EQ(Values(result, "OUTPUT0"), From(2));
    EXPECT_EQ(Values(result, "OUTPUT1"), From(-2));
    EXPECT_EQ(result.id() + " " + result.model() + " " + result.version(), "mine simple 1");
  }
  request.outputs = {"OUTPUT1"};
  request.priority = 1;
  request.queue_timeout = kPatience;
  request.parameters = {{"text", "a"}, {"whole", 1}, {"flag", true}};
  EXPECT_EQ(client.Infer(request).outputs().size(), 1);
}

TEST_F(Conformance, BorrowedPieces) {
  const Numbers numbers = From(7);
  InferRequest request("custom_identity_int32");
  request.inputs = {Input::Borrow("INPUT0", {1, 16}, numbers.data(), 5)};
  request.inputs[0].data.push_back(Buffer::Borrow(&numbers[5], 11 * sizeof(int32_t)));
  EXPECT_EQ(Values(client.Infer(request), "OUTPUT0"), numbers);
}

TEST_F(Conformance, StringsAndClasses) {
  using Strings = std::vector<std::string>;
  InferRequest request("simple_string");
  request.inputs = {Input::Of("INPUT0", {1, 16}, Strings(16, "95")),
                    Input::Of("INPUT1", {1, 16}, Strings(16, "7"))};
  EXPECT_EQ(client.Infer(request).Strings("OUTPUT0").value(), Strings(16, "102"));
  request = Simple(100);
  request.outputs = {"OUTPUT0"};
  request.outputs[0].class_count = 2;
  EXPECT_THAT(client.Infer(request).Strings("OUTPUT0").value(), ElementsAre("115:15", "114:14"));
}

TEST_F(Conformance, Errors) {
  EXPECT_THAT(client.Infer(InferRequest("absent")), Fails(StatusCode::kNotFound, "absent"));
  InferRequest request = Simple(1);
  request.inputs[1].shape = {1, 15};
  EXPECT_THAT(client.Infer(request), Fails(StatusCode::kInvalidArgument, "INPUT1"));
  CallOptions late;
  late.timeout = -1s;
  EXPECT_THAT(client.Infer(Simple(1), late), Fails(StatusCode::kDeadlineExceeded, ""));
}

TEST_F(Conformance, ThreadsAsyncAndMulti) {
  OnThreads(4, [&](int thread) {
    Mailbox<InferResult> results;
    client.AsyncInfer(Simple(thread), results.Callback());
    EXPECT_EQ(Values(client.Infer(Simple(-thread)), "OUTPUT0"), From(-thread));
    EXPECT_EQ(Values(results.Take(), "OUTPUT0"), From(thread));
    const auto all = client.InferMulti({Simple(10), InferRequest("absent"), Simple(thread)});
    EXPECT_EQ(Values(all[0], "OUTPUT0"), From(10));
    EXPECT_FALSE(all[1].ok());
    EXPECT_EQ(Values(all[2], "OUTPUT0"), From(thread));
  });
  EXPECT_EQ(client.statistics().completed_requests, 16);
  EXPECT_GE(client.ModelStatistics("simple")->model_stats(0).inference_count(), 1);
}

TEST_F(Conformance, SequencesInABatchAndOnARestartedStream) {
  Stream stream = client.StartStream().value();
  for (const SequenceId& id : {SequenceId(NewSequenceId()), SequenceId("named")}) {
    const std::vector<InferRequest> steps = {Step(id, 10, true, false), Step(id, 20, false, false),
                                             Step(id, 30, false, true)};
    Numbers answers;
    for (const InferResult& result : client.InferMulti(steps)) {
      answers.push_back(Values(result, "OUTPUT")[0]);
    }
    for (const InferRequest& step : steps) EXPECT_THAT(stream.Send(step), IsOk());
    EXPECT_THAT(stream.Finish(), IsOk());
    while (const auto result = stream.Read()) answers.push_back(Values(*result, "OUTPUT")[0]);
    EXPECT_THAT(answers, ElementsAre(11, 20, 30, 11, 20, 30));
    EXPECT_THAT(stream.Restart(), IsOk());
  }
}

TEST_F(Conformance, ARejectedRequestLeavesTheStreamOpen) {
  Stream stream = client.StartStream().value();
  InferRequest absent("absent");
  absent.id = "lost";
  stream.Send(absent);
  const InferResult error = stream.Read().value();
  EXPECT_THAT(error, Not(IsOk()));
  EXPECT_EQ(error.id(), "lost");
  stream.Send(Simple(3));
  EXPECT_EQ(Values(stream.Read().value(), "OUTPUT0"), From(3));
  EXPECT_THAT(stream.Finish(), IsOk());
}

TEST_F(Conformance, DecoupledResponsesAndTheirStatistics) {
  Stream stream = client.StartStream().value();
  stream.Send(Repeat({1, 2, 3}));
  stream.Send(Repeat({}));
  stream.Send(Repeat({4, 5}));
  EXPECT_THAT(stream.Finish(), IsOk());
  Numbers values;
  int finals = 0;
  while (const auto result = stream.Read()) {
    EXPECT_THAT(*result, IsOk());
    if (!result->outputs().empty()) values.push_back(Values(*result, "OUT")[0]);
    finals += result->final() ? 1 : 0;
  }
  EXPECT_THAT(values, testing::UnorderedElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(finals, 3);
  EXPECT_EQ(client.statistics().completed_requests, 3);
  EXPECT_EQ(client.statistics().responses, 5);
}

TEST_F(Conformance, CancellingOneStreamSparesAnother) {
  Stream cancelled = client.StartStream().value();
  Stream spared = client.StartStream().value();
  cancelled.Send(Repeat(From(0), 20));
  EXPECT_THAT(cancelled.Read().value(), IsOk());
  cancelled.Cancel();
  EXPECT_THAT(cancelled.Finish(), Fails(StatusCode::kCancelled, ""));
  spared.Send(Simple(1));
  EXPECT_EQ(Values(spared.Read().value(), "OUTPUT0"), From(1));
  EXPECT_THAT(spared.Finish(), IsOk());
}

TEST_F(Conformance, SystemSharedMemory) {
  std::string name;
  {
    const auto region = SharedMemoryRegion::Create(client, 128).value();
    name = region.name();
    EXPECT_EQ(client.SystemSharedMemoryStatus(name)->regions().at(name).key(), region.key());
    std::memcpy(region.data(), From(50).data(), 64);
    InferRequest request = Simple(5);
    request.inputs[0] = Input::InSharedMemory("INPUT0", "INT32", {1, 16}, *region.Range(0, 64));
    request.outputs = {"OUTPUT0", "OUTPUT1"};
    request.outputs[0].shared_memory = *region.Range(64, 64);
    EXPECT_EQ(Values(client.Infer(request), "OUTPUT1"), From(45));
    Numbers sums(16);
    std::memcpy(sums.data(), region.data() + 64, 64);
    EXPECT_EQ(sums, From(55));
  }
  EXPECT_THAT(client.SystemSharedMemoryStatus(name), Fails(StatusCode::kNotFound, name));
}

// There may be no GPU, so this shows only that the server knows the calls.
TEST_F(Conformance, CudaSharedMemory) {
  EXPECT_THAT(client.RegisterCudaSharedMemory("bogus", std::string(64, 0), 0, 16), Not(IsOk()));
  const auto regions = client.CudaSharedMemoryStatus();
  EXPECT_TRUE(regions.ok() ? regions->regions().empty()
                           : regions.status().message().find("CUDA") != std::string::npos)
      << regions.status();
  const Status unregistered = client.UnregisterCudaSharedMemory("bogus");
  EXPECT_TRUE(unregistered.ok() || unregistered.message().find("CUDA") != std::string::npos)
      << unregistered;
}

TEST_F(Conformance, Settings) {
  const auto rate = [](const auto& reply) { return reply->settings().at("trace_rate").value(0); };
  const std::string global = rate(client.GetTraceSettings());
  EXPECT_EQ(rate(client.UpdateTraceSettings("simple", {{"trace_rate", {"77"}}})), "77");
  EXPECT_EQ(rate(client.GetTraceSettings("simple")), "77");
  EXPECT_EQ(rate(client.UpdateTraceSettings("simple", {{"trace_rate", {}}})), global);

  const auto info = [](const auto& reply) { return reply->settings().at("log_info").bool_param(); };
  const bool before = info(client.GetLogSettings());
  EXPECT_EQ(info(client.UpdateLogSettings({{"log_info", !before}})), !before);
  EXPECT_EQ(info(client.UpdateLogSettings({{"log_info", before}})), before);
}

TEST_F(Conformance, Repository) {
  const std::string model = "simple_string";
  const auto listed_as_ready = [&] {
    const auto index = client.RepositoryIndex(/*only_ready=*/true).value();
    return std::any_of(index.models().begin(), index.models().end(),
                       [&](const auto& row) { return row.name() == model; });
  };
  EXPECT_TRUE(listed_as_ready());
  EXPECT_THAT(client.LoadModel(model, {"{not json"}), Not(IsOk()));
  EXPECT_TRUE(listed_as_ready());
  EXPECT_THAT(client.UnloadModel(model), IsOk());
  EXPECT_FALSE(listed_as_ready());
  EXPECT_THAT(client.LoadModel(model), IsOk());
  EXPECT_TRUE(client.IsModelReady(model).value());
}

}  // namespace
}  // namespace parley::client::test
