#include "frontend/grpc/server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <list>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "frontend/common/address.h"
#include "frontend/grpc/calls.h"
#include "frontend/grpc/metadata.h"
#include "frontend/triton/queries.h"

namespace parley::frontend {
namespace {

constexpr int kMinPendingCalls = 10'000;

// gRPC writes ipv4:ADDRESS:PORT or ipv6:%5BADDRESS%5D:PORT.
std::string PeerAddress(const grpc::GenericServerContext& context) {
  const std::string peer = context.peer();
  const size_t start = peer.find(':') + 1;
  return absl::StrReplaceAll(peer.substr(start, peer.rfind(':') - start),
                             {{"%5B", ""}, {"%5D", ""}});
}

grpc_compression_level CompressionLevel(std::string_view name) {
  if (name == "low") return GRPC_COMPRESS_LEVEL_LOW;
  if (name == "medium") return GRPC_COMPRESS_LEVEL_MED;
  return name == "high" ? GRPC_COMPRESS_LEVEL_HIGH : GRPC_COMPRESS_LEVEL_NONE;
}

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const TlsOptions& options) {
  if (!options.on()) return grpc::InsecureServerCredentials();
  PARLEY_ASSIGN_OR_RETURN(const TlsKeys keys, ReadTlsKeys(options));
  grpc::SslServerCredentialsOptions tls(
      options.mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                     : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  tls.pem_key_cert_pairs.push_back({keys.private_key, keys.certificate_chain});
  tls.pem_root_certs = keys.root_certificates;
  return grpc::SslServerCredentials(tls);
}

void SetKeepalive(const KeepaliveOptions& options, grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, options.time_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, options.timeout_ms);
  // Otherwise gRPC gives each ping a minute, whatever the keepalive timeout.
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", options.timeout_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS,
                             options.permit_without_calls ? 1 : 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, options.max_pings_without_data);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             options.min_recv_ping_interval_without_data_ms);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, options.max_ping_strikes);
}

class Server final : public GrpcServer {
 public:
  Server(const GrpcOptions& options, std::shared_ptr<grpc::ServerCredentials> credentials,
         const serving::Service& service, const ApiKeys& keys, Refusals& refusals)
      : keys_(keys),
        refusals_(refusals),
        host_(service, options),
        compression_(CompressionLevel(options.response_compression)) {
    grpc::ServerBuilder builder;
    SetKeepalive(options.keepalive, builder);
    // Otherwise a second server on the same port would silently take some of the connections.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(options.max_request_bytes);
    // Limits on calls that no loop has accepted yet. Past them, gRPC cancels calls silently.
    builder.AddChannelArgument(GRPC_ARG_SERVER_MAX_PENDING_REQUESTS,
                               std::max(options.max_calls, kMinPendingCalls));
    builder.AddChannelArgument(GRPC_ARG_SERVER_MAX_PENDING_REQUESTS_HARD_LIMIT,
                               std::max(options.max_calls, kMinPendingCalls));
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.RegisterAsyncGenericService(&generic_);
    for (int i = 0; i < options.threads; ++i) {
      loops_.emplace_back(generic_, builder.AddCompletionQueue(),
                          std::bind_front(&Server::StartCall, this));
    }
    int port = 0;
    builder.AddListeningPort(HostAndPort(options.host, options.port), std::move(credentials),
                             &port);
    server_ = builder.BuildAndStart();
    address_ = HostAndPort(options.host, port);
    if (!listening()) return;
    for (CallLoop& loop : loops_) loop.Start();
  }

  ~Server() override {
    if (listening()) Stop({});
    for (CallLoop& loop : loops_) loop.Stop();
  }

  bool listening() const { return server_ != nullptr; }
  std::string address() const override { return address_; }

  void Stop(std::chrono::milliseconds grace) override {
    const auto deadline = std::chrono::system_clock::now() + grace;
    // A client that has just had its last result gets to close its stream without an error.
    host_.WaitUntilNoCalls(std::min(grace / 2, std::chrono::milliseconds(1000)));
    host_.StopReading();
    server_->Shutdown(deadline);
    // The calls are cancelled by now, but a model may be finishing a run for them.
    host_.WaitUntilNoCalls(std::chrono::hours(24));
  }

 private:
  Call* StartCall(Rpc& rpc, grpc::GenericServerContext& context) {
    if (compression_ != GRPC_COMPRESS_LEVEL_NONE) context.set_compression_level(compression_);
    const std::string_view method =
        absl::StripPrefix(context.method(), "/inference.GRPCInferenceService/");
    const std::string key = KeyInAuthorization(Header(context, "authorization"));
    Owner owner = keys_.Check(key, AccessFor(method));
    if (!owner.ok()) {
      refusals_.Add({"grpc", absl::StatusCodeToString(owner.status().code()), PeerAddress(context),
                     key, method});
    }
    if (method != "ModelStreamInfer") return StartUnaryCall(rpc, host_, std::move(owner), method);
    return StartStreamCall(rpc, host_, std::move(owner),
                           absl::EqualsIgnoreCase(Header(context, "triton_grpc_error"), "true"));
  }

  const ApiKeys& keys_;
  Refusals& refusals_;
  CallHost host_;
  const grpc_compression_level compression_;
  grpc::AsyncGenericService generic_;
  std::list<CallLoop> loops_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace

// Lets the call loops read the sockets themselves, which saves a quarter of a small request's
// cost. A user's own setting wins.
void PrepareGrpc() { setenv("GRPC_EXPERIMENTS", "-event_engine_listener", 0); }

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const GrpcOptions& options,
                                                              const serving::Service& service,
                                                              const ApiKeys& keys,
                                                              Refusals& refusals) {
  PARLEY_ASSIGN_OR_RETURN(auto credentials, MakeCredentials(options.tls));
  auto server = std::make_unique<Server>(options, std::move(credentials), service, keys, refusals);
  if (server->listening()) return server;
  return absl::UnavailableError(CannotListen(options.host, options.port, "--grpc-port"));
}

}  // namespace parley::frontend
