// The client on real gRPC.
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "echo_server.h"
#include "parley/client/shared_memory.h"

namespace parley::client::test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr const char* kShareCount = "TRITON_CLIENT_GRPC_CHANNEL_MAX_SHARE_COUNT";

size_t EntriesIn(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

// gRPC closes sockets and frees memory on its own threads, and tells nobody.
bool Eventually(const std::function<bool()>& holds) {
  const auto end = std::chrono::steady_clock::now() + kPatience;
  while (!holds() && std::chrono::steady_clock::now() < end) std::this_thread::sleep_for(10ms);
  return holds();
}

std::string Seen(const InferResult& result, const std::string& parameter) {
  return std::get<std::string>(result.parameters().at(parameter));
}

// Self-signed, so it is its own root.
struct Certificate {
  explicit Certificate(const std::string& name)
      : path(testing::TempDir() + name + std::to_string(getpid())) {
    const std::string command =
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=" +
        name + " -addext subjectAltName=DNS:" + name + " -keyout '" + path + ".key' -out '" + path +
        "' 2>/dev/null";
    // NOLINTNEXTLINE(bugprone-command-processor): the command is the test's own
    if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);
    std::getline(std::ifstream(path), pem, '\0');
    std::getline(std::ifstream(path + ".key"), key, '\0');
  }
  ~Certificate() {
    fs::remove(path);
    fs::remove(path + ".key");
  }

  std::string path;
  std::string pem;
  std::string key;
};

class GrpcTest : public testing::Test {
 protected:
  Client NewClient(ClientOptions options = {}) {
    return Client::Create(server->address, std::move(options)).value();
  }

  std::optional<EchoServer> server{std::in_place};
};

TEST_F(GrpcTest, TwoThreadsInferOnOneClient) {
  const Client client = NewClient();
  OnThreads(2, [&](int thread) {
    for (int i = thread; i < 400; i += 2) EXPECT_EQ(NumberOf(client.Infer(Number(i))), i);
  });
}

TEST_F(GrpcTest, AnErrorWithoutTextIsStillAnError) {
  const Client client = NewClient();
  const InferRequest blank("blank");
  Stream stream = client.StartStream().value();
  stream.Send(blank);
  for (const Status& status :
       {client.Infer(blank).status(), client.InferMulti({blank})[0].status(), stream.Finish()}) {
    EXPECT_THAT(status, Fails(StatusCode::kPermissionDenied, "PERMISSION_DENIED"));
  }
}

TEST_F(GrpcTest, DeadlinesPass) {
  const Client client = NewClient();
  const InferRequest silent("silent");
  StreamOptions options;
  options.call.timeout = 20ms;
  Stream stream = client.StartStream(options).value();
  stream.Send(silent);
  EXPECT_EQ(client.Infer(silent, options.call).status().code(), StatusCode::kDeadlineExceeded);
  EXPECT_EQ(client.InferMulti({silent}, options.call)[0].status().code(),
            StatusCode::kDeadlineExceeded);
  EXPECT_EQ(stream.Finish().code(), StatusCode::kDeadlineExceeded);
}

TEST_F(GrpcTest, HeadersAndCompressionReachTheServer) {
  server.emplace(grpc::InsecureServerCredentials(), /*takes_gzip=*/false);
  const Client client = NewClient();
  InferRequest request("echo");
  request.inputs = {Input::Of("X", {1 << 21}, std::vector<int32_t>(1 << 21, 6))};
  CallOptions options;
  options.headers = {{"Authorization", "Bearer x"}, {"blob-bin", "\n\1"}};
  options.compression = Compression::kDeflate;
  const InferResult result = client.Infer(request, options);
  EXPECT_EQ(result.Values<int32_t>("X").value().ToVector(), std::vector<int32_t>(1 << 21, 6));
  EXPECT_EQ(Seen(result, "authorization"), "Bearer x");
  EXPECT_EQ(Seen(result, "blob-bin"), "\n\1");
  options.compression = Compression::kGzip;
  EXPECT_THAT(NewClient({{}, {}, KeepAliveOptions()}).Infer(request, options),
              Fails(StatusCode::kUnimplemented, "gzip"));
}

TEST_F(GrpcTest, EachClientHasATokenOfItsOwnUnlessItIsGivenOne) {
  InferRequest request("echo");
  request.sequence_id = uint64_t{1};
  const auto token_of = [&](const Client& client) {
    return Seen(client.Infer(request), "parley-client");
  };
  const Client first = NewClient();
  EXPECT_EQ(token_of(first).size(), 32);
  EXPECT_EQ(token_of(first), token_of(first));
  EXPECT_NE(token_of(first), token_of(NewClient()));
  ClientOptions options;
  options.defaults.headers = {{"Parley-Client", "given"}};
  EXPECT_EQ(token_of(NewClient(options)), "given");
}

TEST_F(GrpcTest, GrpcHoldsAnOwnedTensorAndNotACopy) {
  ClientOptions options;
  options.defaults.wait_for_ready = true;
  options.tls.emplace();  // the handshake fails, so the request stays where it is
  options.tls->root_certificates = Certificate("nobody").pem;
  const Client client = NewClient(options);
  InferRequest request("echo");
  request.inputs = {Input::Of("X", {1 << 20}, std::vector<float>(1 << 20))};
  const std::weak_ptr<const void> tensor = request.inputs[0].data[0].owner();
  const Call call = client.AsyncInfer(std::exchange(request, {}), nullptr);
  EXPECT_FALSE(tensor.expired());
  call.Cancel();
  EXPECT_TRUE(Eventually([&] { return tensor.expired(); }));
}

TEST_F(GrpcTest, AStreamSurvivesItsServer) {
  const Client client = NewClient();
  Mailbox<Status> ends;
  StreamOptions options;
  options.on_end = ends.Callback();
  Stream stream = client.StartStream(options).value();
  for (int round = 0; round < 2; ++round) {
    stream.Send(Number(round));
    EXPECT_THAT(stream.Finish(), IsOk());
    EXPECT_THAT(ends.Take(), IsOk());
    EXPECT_EQ(NumberOf(stream.Read().value()), round);
    ASSERT_THAT(stream.Restart(), IsOk());
  }
  stream.Send(Number(2));
  EXPECT_EQ(NumberOf(stream.Read().value()), 2);
  server.reset();
  const Status end = ends.Take();
  EXPECT_FALSE(end.ok());
  EXPECT_EQ(stream.Finish().code(), end.code());
}

TEST_F(GrpcTest, HundredsOfStreamsNeedFewThreads) {
  const Client client = NewClient();
  client.InferMulti({Number(0)});
  const size_t threads = EntriesIn("/proc/self/task");
  Mailbox<InferResult> results;
  StreamOptions options;
  options.on_response = results.Callback();
  std::vector<Stream> streams(500);
  for (Stream& stream : streams) stream = client.StartStream(options).value();
  for (Stream& stream : streams) stream.Send(Number(1));
  for (int i = 0; i < 500; ++i) EXPECT_EQ(NumberOf(results.Take()), 1);
  EXPECT_LT(EntriesIn("/proc/self/task"), threads + std::thread::hardware_concurrency() + 50);
}

TEST_F(GrpcTest, DestructionCancelsWhatIsPendingEvenInACallback) {
  for (int round = 0; round < 20; ++round) {
    std::optional<Client> client = NewClient();
    Mailbox<InferResult> results;
    Mailbox<bool> go;
    StreamOptions options;
    options.max_queued_messages = 1;  // so that reading pauses
    Stream stream = client->StartStream(options).value();
    stream.Send(Number(1));
    for (int i = 0; i < 3; ++i) client->AsyncInfer(InferRequest("silent"), results.Callback());
    if (round % 2 == 0) {
      client.reset();
    } else {
      const Call call = client->AsyncInfer(Number(1), [&](const auto&) {
        go.Take();
        client.reset();
      });
      go.Put(true);
      call.Wait();
    }
    for (int i = 0; i < 3; ++i)
      EXPECT_THAT(results.Take(), Fails(StatusCode::kCancelled, "destroyed"));
    EXPECT_THAT(stream.Finish(), Fails(StatusCode::kCancelled, "destroyed"));
  }
}

TEST_F(GrpcTest, ClientsShareAConnectionUpToTheShareCount) {
  ClientOptions options;
  options.channel_share_count = 2;
  std::vector<Client> clients;
  std::set<std::string> peers;
  for (int i = 0; i < 5; ++i) {
    peers.insert(Seen(clients.emplace_back(NewClient(options)).Infer(Number(1)), "peer"));
  }
  EXPECT_EQ(peers.size(), 3);
  EXPECT_EQ(Client::PooledChannelCount(), 3);
  options.use_channel_pool = false;
  EXPECT_EQ(peers.count(Seen(NewClient(options).Infer(Number(1)), "peer")), 0);
  clients.clear();
  EXPECT_EQ(Client::PooledChannelCount(), 0);
}

TEST_F(GrpcTest, ArgumentsTakeEffectAndKeepChannelsApart) {
  const auto limited = [&](int limit) {
    const auto arguments = std::make_shared<grpc::ChannelArguments>();
    arguments->SetMaxReceiveMessageSize(limit);
    ClientOptions options;
    options.grpc_channel_arguments = arguments;
    return NewClient(options);
  };
  const Client plain = NewClient();
  const Client tight = limited(5);
  EXPECT_THAT(plain.Infer(Number(1)), IsOk());
  EXPECT_EQ(tight.Infer(Number(1)).status().code(), StatusCode::kResourceExhausted);
  EXPECT_EQ(limited(5).channel_id(), tight.channel_id());
  EXPECT_NE(limited(6).channel_id(), tight.channel_id());
  ClientOptions options;
  options.keepalive.emplace();
  EXPECT_NE(NewClient(options).channel_id(), plain.channel_id());
  options.channel_arguments["grpc.primary_user_agent"] = "mine";
  EXPECT_THAT(Seen(NewClient(options).Infer(Number(1)), "user-agent"), testing::HasSubstr("mine"));
}

TEST_F(GrpcTest, MutualTlsNeverSharesAChannelWithLess) {
  const Certificate host("server.test");
  const Certificate user("user.test");
  grpc::SslServerCredentialsOptions ssl(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  ssl.pem_root_certs = user.pem;
  ssl.pem_key_cert_pairs.push_back({host.key, host.pem});
  server.emplace(grpc::SslServerCredentials(ssl));
  const Client plain = NewClient();
  ClientOptions options;
  TlsOptions& tls = options.tls.emplace();
  tls.root_certificates_file = host.path;
  tls.server_name = "server.test";
  const Client anonymous = NewClient(options);
  tls.private_key = user.key;
  EXPECT_THAT(Client::Create(server->address, options),
              Fails(StatusCode::kInvalidArgument, "both"));
  tls.certificate_chain_file = user.path;
  const Client mutual = NewClient(options);
  EXPECT_EQ(NumberOf(mutual.Infer(Number(3))), 3);
  EXPECT_EQ(plain.Infer(Number(3)).status().code(), StatusCode::kUnavailable);
  EXPECT_EQ(anonymous.Infer(Number(3)).status().code(), StatusCode::kUnavailable);
  EXPECT_EQ(Client::PooledChannelCount(), 3);
  tls.server_name = "other.test";
  EXPECT_EQ(NewClient(options).Infer(Number(3)).status().code(), StatusCode::kUnavailable);
  tls.private_key = "-----BEGIN PRIVATE KEY-----\nspoiled";
  EXPECT_FALSE(NewClient(options).Infer(Number(3)).ok());
}

TEST_F(GrpcTest, BadSettingsAreNamed) {
  const auto create = [&](const ClientOptions& options) {
    return Client::Create(server->address, options).status();
  };
  ClientOptions options;
  options.tls.emplace().root_certificates_file = "/no/such.pem";
  EXPECT_THAT(create(options), Fails(StatusCode::kNotFound, "/no/such.pem"));
  for (const char* path : {"/dev/null", "/dev/zero", "/dev"}) {
    options.tls->root_certificates_file = path;
    EXPECT_THAT(create(options), Fails(StatusCode::kInvalidArgument, path));
  }
  options = {};
  options.channel_share_count = 0;
  EXPECT_THAT(create(options), Fails(StatusCode::kInvalidArgument, "channel_share_count is \"0\""));
  for (const std::string count : {"0", "abc", "-1", "3x", "99999999999"}) {
    setenv(kShareCount, count.c_str(), 1);
    EXPECT_THAT(create({}), Fails(StatusCode::kInvalidArgument, kShareCount + (" is \"" + count)));
  }
  unsetenv(kShareCount);
  EXPECT_THAT(Client::Create("http://" + server->address),
              Fails(StatusCode::kInvalidArgument, "HOST:PORT"));
}

TEST_F(GrpcTest, TenThousandClientsLeaveNothingBehind) {
  const auto churn = [&](int count) {
    for (int i = 0; i < count; ++i) {
      const Client client = NewClient();
      if (i % 20 != 0) continue;
      ASSERT_EQ(NumberOf(client.InferMulti({Number(i)})[0]), i);
    }
  };
  churn(500);
  const size_t files = EntriesIn("/proc/self/fd");
  const int bytes = mallinfo().uordblks;
  churn(10000);
  EXPECT_EQ(Client::PooledChannelCount(), 0);
  EXPECT_TRUE(Eventually([&] { return EntriesIn("/proc/self/fd") <= files + 2; }));
  // Under the address sanitizer this reads 0, and its leak check does the job.
  EXPECT_TRUE(Eventually([&] { return mallinfo().uordblks < bytes + 500000; }))
      << bytes << " bytes became " << mallinfo().uordblks;
}

TEST_F(GrpcTest, ARegionIsRemovedWhateverHappens) {
  SharedMemoryOptions options;
  options.key = "/parley_client_test_" + std::to_string(getpid());
  const fs::path file = "/dev/shm" + options.key;
  {
    const auto region = SharedMemoryRegion::Create(NewClient(), 100, options).value();
    EXPECT_EQ(fs::file_size(file), 100);
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_EQ(region.Range(60, 40)->offset, 60);
    EXPECT_THAT(region.Range(2, SIZE_MAX), Fails(StatusCode::kOutOfRange, "100"));
    EXPECT_THAT(SharedMemoryRegion::Create(NewClient(), 1, options),
                Fails(StatusCode::kAlreadyExists, options.key));
    EXPECT_TRUE(fs::exists(file));
  }
  EXPECT_FALSE(fs::exists(file));
  options.name = "blank";  // it is where a request's model name would be
  EXPECT_THAT(SharedMemoryRegion::Create(NewClient(), 1, options),
              Fails(StatusCode::kPermissionDenied, ""));
  EXPECT_FALSE(fs::exists(file));
}

}  // namespace
}  // namespace parley::client::test
