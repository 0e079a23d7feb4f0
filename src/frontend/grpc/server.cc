#include "frontend/grpc/server.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "frontend/grpc/calls.h"

namespace parley::frontend {
namespace {

std::string HostAndPort(const std::string& host, int port) {
  const bool bare_ipv6 = absl::StrContains(host, ':') && !host.starts_with('[');
  return absl::StrCat(bare_ipv6 ? "[" : "", host, bare_ipv6 ? "]:" : ":", port);
}

bool ErrorsEndStream(const grpc::GenericCallbackServerContext& context) {
  const auto header = context.client_metadata().find("triton_grpc_error");
  return header != context.client_metadata().end() &&
         absl::EqualsIgnoreCase({header->second.data(), header->second.size()}, "true");
}

class Server final : public GrpcServer, private grpc::CallbackGenericService {
 public:
  Server(const GrpcOptions& options, const serving::Repository& models,
         serving::SequenceTable& sequences)
      : host_(models, sequences, options.max_calls) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    // Otherwise a second server on the same port would silently take some of the connections.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(options.max_request_bytes);
    builder.RegisterCallbackGenericService(this);
    int port = 0;
    builder.AddListeningPort(HostAndPort(options.host, options.port),
                             grpc::InsecureServerCredentials(), &port);
    server_ = builder.BuildAndStart();
    address_ = HostAndPort(options.host, port);
  }

  ~Server() override {
    if (listening()) Stop({});
  }

  bool listening() const { return server_ != nullptr; }
  std::string address() const override { return address_; }

  void ReportNotReady() override { server_->GetHealthCheckService()->SetServingStatus(false); }

  void Stop(std::chrono::milliseconds grace) override {
    const auto deadline = std::chrono::system_clock::now() + grace;
    // A client that has just had its last result gets to close its stream without an error.
    host_.WaitUntilNoCalls(std::min(grace / 2, std::chrono::milliseconds(1000)));
    host_.StopReading();
    server_->Shutdown(deadline);
  }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const std::string_view method =
        absl::StripPrefix(context->method(), "/inference.GRPCInferenceService/");
    if (method == "ModelStreamInfer") return StartStreamCall(host_, ErrorsEndStream(*context));
    return StartUnaryCall(host_, method);
  }

  CallHost host_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const GrpcOptions& options,
                                                              const serving::Repository& models,
                                                              serving::SequenceTable& sequences) {
  auto server = std::make_unique<Server>(options, models, sequences);
  if (server->listening()) return server;
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", HostAndPort(options.host, options.port),
                   ": the port is in use, or the address is not this machine's; choose another "
                   "with --grpc-port or --host"));
}

}  // namespace parley::frontend
