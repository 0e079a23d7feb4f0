// One file, since grpc_client.h is slow to compile.
#include "grpc_client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <filesystem>

#include "mock_server.h"
#include "shm_utils.h"

#define EXPECT_OK(error) EXPECT_EQ((error).Message(), "")
#define EXPECT_ERROR(error, text) EXPECT_THAT((error).Message(), testing::HasSubstr(text))

namespace triton::client::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Client = InferenceServerGrpcClient;
using Result = std::unique_ptr<InferResult>;

constexpr std::chrono::minutes kPatience{1};

class Inbox {
 public:
  Client::OnCompleteFn Callback() {
    return [this](InferResult* result) {
      const std::scoped_lock lock(mutex_);
      results_.emplace_back(result);
      changed_.notify_all();
    };
  }

  Result Take() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, kPatience, [&] { return !results_.empty(); })) {
      throw std::runtime_error("no result came");
    }
    Result result = std::move(results_.front());
    results_.pop_front();
    return result;
  }

  size_t size() {
    const std::scoped_lock lock(mutex_);
    return results_.size();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Result> results_;
};

std::unique_ptr<InferInput> NewInput(const std::vector<int64_t>& shape, const std::string& type) {
  InferInput* input = nullptr;
  EXPECT_OK(InferInput::Create(&input, "X", shape, type));
  return std::unique_ptr<InferInput>(input);
}

InferOptions Options(const std::string& model, const std::string& id = "") {
  InferOptions options(model);
  options.request_id_ = id;
  return options;
}

std::string IdOf(const InferResult& result) {
  std::string id;
  EXPECT_OK(result.Id(&id));
  return id;
}

std::string BytesOf(const InferResult& result) {
  const uint8_t* bytes = nullptr;
  size_t size = 0;
  EXPECT_OK(result.RawData("X", &bytes, &size));
  return {bytes, bytes + size};
}

// Constant under a sanitizer, which looks for leaks itself.
size_t HeapBytes() {
#if __GLIBC_PREREQ(2, 33)
  return mallinfo2().uordblks;
#else
  return mallinfo().uordblks;
#endif
}

struct Compat : testing::Test {
  Compat() { EXPECT_OK(Client::Create(&client, server.address)); }

  Result Infer(const InferOptions& options, const std::vector<InferInput*>& inputs = {},
               const std::vector<const InferRequestedOutput*>& outputs = {}) {
    InferResult* result = nullptr;
    const Error error = client->Infer(&result, options, inputs, outputs);
    EXPECT_EQ(error.Message(), result->RequestStatus().Message());
    return Result(result);
  }

  MockServer server;
  Inbox inbox;
  std::unique_ptr<Client> client;
};

TEST_F(Compat, AnInputBorrowsAndAccumulatesUntilReset) {
  std::vector<uint8_t> first = {'a', 'b'};
  const std::vector<uint8_t> second = {'c'};
  const auto input = NewInput({1, 3}, "UINT8");
  EXPECT_OK(input->AppendRaw(first));
  EXPECT_OK(input->AppendRaw(second.data(), 1));
  first[0] = 'z';
  const Result result = Infer(Options("echo", "7"), {input.get()});
  std::vector<int64_t> shape;
  std::string datatype;
  EXPECT_OK(result->Shape("X", &shape));
  EXPECT_OK(result->Datatype("X", &datatype));
  EXPECT_THAT(shape, ElementsAre(1, 3));
  EXPECT_EQ(datatype + IdOf(*result) + BytesOf(*result), "UINT87zbc");
  EXPECT_ERROR(result->Shape("absent", &shape), "absent");

  EXPECT_OK(input->Reset());
  EXPECT_OK(input->SetShape({1}));
  EXPECT_OK(input->AppendRaw(second));
  EXPECT_EQ(BytesOf(*Infer(Options("echo"), {input.get()})), "c");
  InferStat stat;
  EXPECT_OK(client->ClientInferStat(&stat));
  EXPECT_EQ(stat.completed_request_count, 2U);
  EXPECT_GT(stat.cumulative_total_request_time_ns, stat.cumulative_send_time_ns);
}

TEST_F(Compat, StringsAreCopied) {
  const auto input = NewInput({3}, "BYTES");
  EXPECT_OK(input->AppendFromString({"", std::string(300, 'a')}));
  EXPECT_OK(input->AppendFromString({"b"}));
  std::vector<std::string> strings;
  EXPECT_OK(Infer(Options("echo"), {input.get()})->StringData("X", &strings));
  EXPECT_THAT(strings, ElementsAre("", std::string(300, 'a'), "b"));
}

TEST_F(Compat, OptionsAndSharedMemoryReachTheServer) {
  InferOptions options("echo");
  options.model_version_ = "2";
  options.sequence_id_ = 5;
  options.sequence_id_str_ = "loses";
  options.sequence_start_ = true;
  options.priority_ = 3;
  options.server_timeout_ = 40;
  options.client_timeout_ = UINT64_MAX;
  options.request_parameters = {
      {"i", {"", "-8589934592", "int"}}, {"b", {"", "true", "bool"}}, {"s", {"", "x", "string"}}};
  const auto input = NewInput({4}, "UINT8");
  EXPECT_OK(input->SetSharedMemory("in", 4, 16));
  InferRequestedOutput* raw = nullptr;
  EXPECT_OK(InferRequestedOutput::Create(&raw, "Y", 9));
  const std::unique_ptr<InferRequestedOutput> output(raw);
  EXPECT_OK(output->SetSharedMemory("out", 8));
  EXPECT_OK(Infer(options, {input.get()}, {raw})->RequestStatus());
  const std::string heard = server.Heard(1).at(0);
  EXPECT_THAT(heard, HasSubstr("model_version: \"2\""));
  for (const auto& [key, value] : std::vector<std::pair<std::string, std::string>>{
           {"sequence_id", "int64_param: 5"},
           {"sequence_start", "bool_param: true"},
           {"priority", "int64_param: 3"},
           {"timeout", "int64_param: 40"},
           {"i", "int64_param: -8589934592"},
           {"b", "bool_param: true"},
           {"s", "string_param: \"x\""},
           {"shared_memory_region", "string_param: \"in\""},
           {"shared_memory_offset", "int64_param: 16"},
           {"shared_memory_byte_size", "int64_param: 8"},
           {"classification", "int64_param: 9"}}) {
    const std::string entry = '"' + key + "\" value { ";
    EXPECT_THAT(heard, HasSubstr(entry + value));
  }
}

TEST_F(Compat, ABadRequestIsRefusedBeforeItIsSent) {
  for (const RequestParameter& bad : {RequestParameter{"", "1x", "int"},
                                      {"", "", "int"},
                                      {"", "yes", "bool"},
                                      {"", "1", "float"}}) {
    InferOptions options("echo");
    options.request_parameters["speed"] = bad;
    EXPECT_ERROR(Infer(options)->RequestStatus(), "speed");
  }
  EXPECT_ERROR(Infer(Options("echo"), {nullptr})->RequestStatus(), "null");
  EXPECT_ERROR(client->AsyncInfer(nullptr, Options("echo"), {}), "callback");
  std::vector<InferResult*> results;
  EXPECT_ERROR(client->InferMulti(&results, {}, {{}}), "0 options");
  EXPECT_ERROR(client->InferMulti(&results, {Options("echo")}, {{}}, {{}, {}}), "2 lists");
  EXPECT_THAT(server.Heard(), ElementsAre());
}

TEST_F(Compat, EachOtherMethodMakesItsCall) {
  const Headers note = {{"x-note", "!"}};
  bool live = false, ready = true, model_ready = false;
  inference::ServerMetadataResponse metadata;
  inference::ModelMetadataResponse model;
  inference::ModelConfigResponse config;
  inference::ModelStatisticsResponse statistics;
  inference::RepositoryIndexResponse index;
  inference::TraceSettingResponse trace;
  inference::SystemSharedMemoryStatusResponse system;
  inference::CudaSharedMemoryStatusResponse cuda;
  const auto sends = [&](const Error& error, const std::string& pattern) {
    EXPECT_OK(error);
    EXPECT_THAT(server.Heard(1).back(), testing::MatchesRegex(pattern + ".*!"));
  };
  sends(client->IsServerLive(&live, note), "ServerLive");
  sends(client->IsServerReady(&ready, note), "ServerReady");
  sends(client->IsModelReady(&model_ready, "m", "2", note), "ModelReady name: .m. version: .2");
  sends(client->ServerMetadata(&metadata, note), "ServerMetadata");
  sends(client->ModelMetadata(&model, "m", "2", note), "ModelMetadata name: .m. version: .2");
  sends(client->ModelConfig(&config, "m", "2", note), "ModelConfig name: .m. version: .2");
  sends(client->ModelInferenceStatistics(&statistics, "m", "2", note),
        "ModelStatistics name: .m. version: .2");
  sends(client->ModelRepositoryIndex(&index, note), "RepositoryIndex");
  sends(client->LoadModel("m", note, "json", {{"file:1/f", {'a', 'b'}}}),
        "RepositoryModelLoad model_name: .m.*json.*\"file:1/f.*bytes_param: .ab");
  sends(client->UnloadModel("m", note), "RepositoryModelUnload model_name: .m");
  sends(client->UpdateTraceSettings(&trace, "m", {{"trace_rate", {"9"}}}, note),
        "TraceSetting .*trace_rate.*9.*model_name: .m");
  sends(client->GetTraceSettings(&trace, "m", note), "TraceSetting model_name: .m");
  sends(client->SystemSharedMemoryStatus(&system, "r", note), "SystemSharedMemoryStatus name: .r");
  sends(client->RegisterSystemSharedMemory("r", "/k", 64, 8, note),
        "SystemSharedMemoryRegister name: .r. key: ./k. offset: 8 byte_size: 64");
  sends(client->UnregisterSystemSharedMemory("r", note), "SystemSharedMemoryUnregister name: .r");
  sends(client->CudaSharedMemoryStatus(&cuda, "r", note), "CudaSharedMemoryStatus name: .r");
  sends(client->RegisterCudaSharedMemory("r", {}, 1, 64, note),
        "CudaSharedMemoryRegister name: .r. raw_handle.* device_id: 1 byte_size: 64");
  sends(client->UnregisterCudaSharedMemory("r", note), "CudaSharedMemoryUnregister name: .r");
  EXPECT_TRUE(live && !ready && model_ready);
  EXPECT_EQ(metadata.name() + model.platform(), "mockecho");
  EXPECT_EQ(config.config().max_batch_size(), 8);
  EXPECT_THAT((std::vector<size_t>{trace.settings().size(), system.regions().count("system"),
                                   cuda.regions().count("cuda")}),
              testing::Each(1));
  EXPECT_EQ(statistics.model_stats_size() + index.models_size(), 2);
}

TEST_F(Compat, InferMultiStopsAtTheFirstFailure) {
  std::vector<InferResult*> raw;
  EXPECT_ERROR(client->InferMulti(&raw, {Options("echo", "a"), Options("fail"), Options("echo")},
                                  {{}, {}, {}}),
               "NOT_FOUND");
  const std::vector<Result> results(raw.begin(), raw.end());
  ASSERT_EQ(results.size(), 2U);
  EXPECT_EQ(IdOf(*results[0]), "a");
  EXPECT_EQ(server.Heard().size(), 2U);
}

TEST_F(Compat, CallsAreCancelledOneByOne) {
  std::vector<CallContext*> raw(1);
  EXPECT_OK(client->AsyncInfer(inbox.Callback(), Options("hang"), {}, {}, {}, GRPC_COMPRESS_GZIP,
                               raw.data()));
  const auto each = [add = inbox.Callback()](const std::vector<InferResult*>& results) {
    for (InferResult* result : results) add(result);
  };
  EXPECT_OK(client->AsyncInferMulti(each, {Options("echo", "a"), Options("hang")}, {{}, {}}, {}, {},
                                    GRPC_COMPRESS_NONE, &raw));
  const std::vector<std::unique_ptr<CallContext>> contexts(raw.begin(), raw.end());
  EXPECT_OK(contexts.at(0)->Cancel());
  EXPECT_ERROR(inbox.Take()->RequestStatus(), "Locally cancelled by application!");
  EXPECT_OK(contexts.at(2)->Cancel());
  EXPECT_EQ(IdOf(*inbox.Take()), "a");
  EXPECT_ERROR(inbox.Take()->RequestStatus(), "Locally cancelled by application!");
  client = nullptr;
  EXPECT_OK(contexts.at(1)->Cancel());
}

TEST_F(Compat, TimeoutsAreInMicroseconds) {
  InferOptions options("hang");
  options.client_timeout_ = 2000;
  EXPECT_ERROR(Infer(options)->RequestStatus(), "Deadline Exceeded");
  EXPECT_OK(client->StartStream(inbox.Callback(), true, 2000));
  EXPECT_ERROR(inbox.Take()->RequestStatus(), "Deadline Exceeded");
}

TEST_F(Compat, CallbacksRunOneAtATimeAndMayUseTheClient) {
  std::atomic<int> inside = 0;
  const auto callback = [&, add = inbox.Callback()](InferResult* result) {
    EXPECT_EQ(++inside, 1);
    EXPECT_OK(Infer(Options("echo"))->RequestStatus());
    --inside;
    add(result);
  };
  for (int i = 0; i < 20; ++i) EXPECT_OK(client->AsyncInfer(callback, Options("echo"), {}));
  for (int i = 0; i < 20; ++i) EXPECT_OK(inbox.Take()->RequestStatus());
}

TEST_F(Compat, AStreamStartsAgainAfterAStopOrACancel) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_ERROR(client->AsyncStreamInfer(Options("echo"), {}), "StartStream");
    EXPECT_OK(client->StartStream(inbox.Callback()));
    EXPECT_ERROR(client->StartStream(inbox.Callback()), "StopStream");
    EXPECT_OK(client->AsyncStreamInfer(Options("fail"), {}));
    EXPECT_OK(client->AsyncStreamInfer(Options("echo", "a"), {}));
    EXPECT_OK(client->StopStream());
    ASSERT_EQ(inbox.size(), 2U);
    EXPECT_ERROR(inbox.Take()->RequestStatus(), "no such model");
    EXPECT_EQ(IdOf(*inbox.Take()), "a");

    EXPECT_OK(client->StartStream(inbox.Callback()));
    EXPECT_OK(client->AsyncStreamInfer(Options("hang"), {}));
    EXPECT_OK(client->StopStream(true));
    ASSERT_EQ(inbox.size(), 1U);
    EXPECT_ERROR(inbox.Take()->RequestStatus(), "Locally cancelled by application!");
  }
}

TEST_F(Compat, ADecoupledRequestCountsOnceAndMayBeStoppedFromItsCallback) {
  const auto input = NewInput({1}, "BYTES");
  EXPECT_OK(input->AppendFromString({"a"}));
  EXPECT_OK(client->StartStream([&, add = inbox.Callback()](InferResult* result) {
    EXPECT_OK(client->StopStream());
    add(result);
  }));
  EXPECT_OK(client->AsyncStreamInfer(Options("twice"), {input.get()}));
  for (const bool last : {false, false, true}) {
    const Result result = inbox.Take();
    bool is_final = !last, is_null = !last;
    EXPECT_OK(result->IsFinalResponse(&is_final));
    EXPECT_OK(result->IsNullResponse(&is_null));
    EXPECT_THAT(std::pair(is_final, is_null), testing::Pair(last, last));
    EXPECT_EQ(IdOf(*result), "");
  }
  InferStat stat;
  EXPECT_OK(client->ClientInferStat(&stat));
  EXPECT_EQ(stat.completed_request_count, 1U);
}

TEST_F(Compat, DestructionDeliversAStreamsRequests) {
  EXPECT_OK(client->StartStream(inbox.Callback()));
  for (int i = 0; i < 50; ++i) EXPECT_OK(client->AsyncStreamInfer(Options("echo"), {}));
  client = nullptr;
  EXPECT_EQ(server.Heard().size(), 50U);
}

TEST_F(Compat, DestructionRunsNoCallbackOfAStream) {
  EXPECT_OK(client->StartStream(inbox.Callback(), true, 500'000));
  EXPECT_OK(client->AsyncStreamInfer(Options("hang"), {}));
  client = nullptr;  // The stream's timeout passes meanwhile.
  EXPECT_EQ(inbox.size(), 0U);
}

TEST_F(Compat, TheServerDiesDuringAStream) {
  EXPECT_OK(client->StartStream(inbox.Callback()));
  EXPECT_OK(client->AsyncStreamInfer(Options("echo"), {}));
  EXPECT_OK(inbox.Take()->RequestStatus());
  server.Die();
  EXPECT_FALSE(inbox.Take()->RequestStatus().IsOk());
  EXPECT_FALSE(client->AsyncStreamInfer(Options("echo"), {}).IsOk());
  EXPECT_OK(client->StopStream());
  EXPECT_EQ(inbox.size(), 0U);
}

TEST_F(Compat, TwoThreadsInferOnOneClient) {
  const auto work = [&](const std::string& name) {
    const auto input = NewInput({1}, "UINT8");
    EXPECT_OK(input->AppendRaw(reinterpret_cast<const uint8_t*>(name.data()), 1));
    for (int i = 0; i < 100; ++i) EXPECT_EQ(BytesOf(*Infer(Options("echo"), {input.get()})), name);
  };
  std::thread other(work, "a");
  work("b");
  other.join();
}

TEST_F(Compat, OddRepliesAreReadOrRefused) {
  const auto reply = [&](const std::string& output, const std::string& rest = "") {
    return Infer(Options("scripted", "outputs { name: 'X' shape: 1 " + output + " } " + rest));
  };
  EXPECT_EQ(BytesOf(*reply("datatype: 'INT16' contents { int_contents: 0x6261 }")), "ab");
  std::vector<std::string> strings;
  EXPECT_OK(reply("datatype: 'BYTES' contents { bytes_contents: 'a' }")->StringData("X", &strings));
  EXPECT_THAT(strings, ElementsAre("a"));
  for (const char* raw : {"\\377\\377\\377\\177a", "\\1\\0"}) {
    const Result result =
        reply("datatype: 'BYTES'", "raw_output_contents: '" + std::string(raw) + "'");
    EXPECT_ERROR(result->StringData("X", &strings), "X");
  }
  const Result too_few =
      reply("datatype: 'INT8'",
            "outputs { name: 'Y' datatype: 'INT8' shape: 1 } raw_output_contents: 'a'");
  const uint8_t* bytes = nullptr;
  size_t size = 0;
  EXPECT_FALSE(too_few->RawData("Y", &bytes, &size).IsOk());
}

TEST_F(Compat, AnErrorWithoutTextNamesItsCode) {
  EXPECT_ERROR(Infer(Options("fail"))->RequestStatus(), "NOT_FOUND");
}

TEST_F(Compat, OnlyLikeClientsShareAChannel) {
  bool live = false;
  EXPECT_OK(client->IsServerLive(&live));
  std::unique_ptr<Client> like, own, tls, small;
  EXPECT_OK(Client::Create(&like, server.address));
  EXPECT_OK(Client::Create(&own, server.address, false, false, {}, {}, false));
  EXPECT_EQ(client->GetNumCachedChannels(), 1U);
  EXPECT_OK(Client::Create(&tls, server.address, false, true));
  EXPECT_FALSE(tls->IsServerLive(&live, {}, 500'000).IsOk());
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(1);
  EXPECT_OK(Client::Create(&small, server.address, arguments));
  EXPECT_ERROR(small->IsServerLive(&live), "larger than max");
  EXPECT_EQ(client->GetNumCachedChannels(), 3U);
}

TEST_F(Compat, BadSettingsAreNamed) {
  SslOptions ssl;
  ssl.root_certificates = "/absent/root.pem";
  EXPECT_ERROR(Client::Create(&client, server.address, false, true, ssl), "/absent/root.pem");
  const char* variable = "TRITON_CLIENT_GRPC_CHANNEL_MAX_SHARE_COUNT";
  for (const char* count : {"0", "abc"}) {
    setenv(variable, count, 1);
    EXPECT_ERROR(Client::Create(&client, server.address), variable);
  }
  unsetenv(variable);
}

TEST_F(Compat, DestructionCancelsThreePendingCalls) {
  for (int i = 0; i < 3; ++i) EXPECT_OK(client->AsyncInfer(inbox.Callback(), Options("hang"), {}));
  server.Heard(3);
  client = nullptr;
  ASSERT_EQ(inbox.size(), 3U);
  for (int i = 0; i < 3; ++i) {
    EXPECT_ERROR(inbox.Take()->RequestStatus(), "cancelled");
  }
}

TEST_F(Compat, AnEmptyBatchGetsOneCallback) {
  std::atomic<int> calls = 0;
  EXPECT_OK(client->AsyncInferMulti(
      [&](const std::vector<InferResult*>& results) { calls += results.empty() ? 1 : 100; }, {},
      {}));
  client = nullptr;
  EXPECT_EQ(calls, 1);
}

TEST_F(Compat, TenThousandClientsLeaveNothingBehind) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto churn = [&](int count) {
    for (int i = 0; i < count; ++i) {
      client = nullptr;
      EXPECT_OK(Client::Create(&client, server.address));
      if (i % 100 == 0) {
        EXPECT_OK(Infer(Options("echo"))->RequestStatus());
      }
    }
  };
  churn(1000);
  const auto descriptors_before = descriptors();
  const size_t bytes_before = HeapBytes();
  churn(10'000);
  EXPECT_EQ(client->GetNumCachedChannels(), 1U);
  EXPECT_LT(descriptors(), descriptors_before + 20);
  EXPECT_LT(HeapBytes(), bytes_before + (2 << 20));
}

TEST(SharedMemory, TwoMappingsSeeTheSameBytes) {
  const std::string key = "/parley-compat-test-" + std::to_string(getpid());
  int fd = -1;
  void* one = nullptr;
  void* other = nullptr;
  ASSERT_TRUE(CreateSharedMemoryRegion(key, 64, &fd).IsOk());
  EXPECT_OK(UnlinkSharedMemoryRegion(key));
  ASSERT_TRUE(MapSharedMemory(fd, 0, 64, &one).IsOk() && MapSharedMemory(fd, 0, 64, &other).IsOk());
  static_cast<char*>(one)[63] = 'x';
  EXPECT_EQ(static_cast<char*>(other)[63], 'x');
  EXPECT_OK(UnmapSharedMemory(one, 64));
  EXPECT_OK(UnmapSharedMemory(other, 64));
  EXPECT_ERROR(MapSharedMemory(fd, 1, 8, &one), "offset 1");
  EXPECT_OK(CloseSharedMemory(fd));
  EXPECT_ERROR(UnlinkSharedMemoryRegion(key), key);
  EXPECT_ERROR(CreateSharedMemoryRegion("/a/b", 64, &fd), "/a/b");
}

}  // namespace
}  // namespace triton::client::test
