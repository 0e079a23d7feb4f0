#include "cli/serve/serve_network.h"

#include <sys/resource.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/memory_budget.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "cli/common/seconds.h"
#include "frontend/common/models.h"
#include "frontend/console/routes.h"
#include "frontend/http/connection.h"
#include "frontend/kserve/routes.h"
#include "frontend/metrics/routes.h"
#include "frontend/openai/responses/routes.h"
#include "frontend/openai/routes.h"
#include "frontend/vosk/routes.h"
#include "frontend/wyoming/protocol.h"

namespace parley::cli {
namespace {

using frontend::Router;

constexpr int kWorkersForEachNetworkThread = 4;

int NetworkThreads() {
  return 1 + WorkerPool::Shared().concurrency() / kWorkersForEachNetworkThread;
}

// The usual soft limit of 1,024 is only for programs that use select.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Router MetricsRoutes(bool open) {
  Router router;
  frontend::AddMetricsRoutes(router, open ? frontend::Access::kAnyone : frontend::Access::kUse);
  return router;
}

frontend::openai::StoreLimits StoreLimitsOf(const PortFlags& flags) {
  frontend::openai::StoreLimits limits;
  limits.bytes = flags.stored_responses_mb
                     ? static_cast<size_t>(*flags.stored_responses_mb) << 20
                     : std::min(limits.bytes, MemoryBudget::Shared().limit() / 16);
  if (flags.stored_responses_secs) limits.idle = FromSeconds(*flags.stored_responses_secs);
  return limits;
}

Router HttpRoutes(const PortFlags& flags) {
  Router router = MetricsRoutes(false);
  frontend::AddKserveRoutes(router);
  frontend::AddConsoleRoutes(router);
  frontend::AddOpenAiRoutes(router);
  frontend::openai::AddResponseRoutes(router, StoreLimitsOf(flags));
  return router;
}

}  // namespace

ServedPorts::ServedPorts(const ServeFlags& flags, const serving::Service& service,
                         frontend::ApiKeys keys)
    : flags_(flags),
      keys_(std::move(keys)),
      refusals_(std::make_shared<frontend::Refusals>(keys_, Clock::System())),
      host_(flags.Host()),
      site_{service,
            keys_,
            *refusals_,
            Clock::System(),
            WorkerPool::Shared(),
            flags.ports.Limits(flags.idle_timeout_secs),
            flags.ports.default_speech_model} {}

absl::Status ServedPorts::Open() {
  RaiseDescriptorLimit();
  if (!site_.default_speech_model.empty()) {
    const auto model = frontend::FindSpeechModel(site_, {});
    // Only a warning, since the model may be loaded later.
    if (!model.ok()) LogWarning(absl::StrCat("--default-speech-model: ", model.status().message()));
  }
  frontend::GrpcOptions grpc = flags_.grpc;
  grpc.host = host_;
  grpc.threads = NetworkThreads();
  if (!grpc.tls.on()) grpc.tls = flags_.ports.Tls();
  PARLEY_ASSIGN_OR_RETURN(grpc_,
                          frontend::GrpcServer::Start(grpc, site_.service, keys_, *refusals_));
  PARLEY_RETURN_IF_ERROR(OpenOthers());
  WarnIfOpenToAll(grpc.tls.mutual);
  for (const std::string& line : announcements_) LogInfo(line);
  // Last, since scripts wait for this line.
  LogInfo(absl::StrCat("serving gRPC on ", grpc_->address()));
  return absl::OkStatus();
}

absl::Status ServedPorts::OpenOthers() {
  const PortFlags& ports = flags_.ports;
  frontend::TlsOptions tls = ports.Tls();
  // Checking clients on one port would be for nothing if another let everybody in.
  if (!tls.on() && flags_.grpc.tls.mutual) tls = flags_.grpc.tls;
  if (!tls.on() && flags_.grpc.tls.on() && ports.allow_http) {
    LogWarning("--grpc-use-ssl leaves HTTP unencrypted; --tls-cert and --tls-key cover both");
  }
  const auto listen = [&](std::string_view name, const frontend::Port& port, Router router) {
    auto origins =
        frontend::Origins::Make(ports.origins, host_, frontend::IsLoopback(host_), port.tls.on());
    if (!origins.ok()) return WrongUse(origins.status().message());
    return Listen(name, port,
                  frontend::HttpProtocol(site_, std::move(router), *std::move(origins)));
  };
  network_ = frontend::Network::Start({.threads = NetworkThreads(),
                                       .max_connections = ports.max_connections,
                                       .timeout = site_.limits.timeout});
  if (ports.allow_http) {
    PARLEY_RETURN_IF_ERROR(
        listen("HTTP", {host_, ports.http_port, "--http-port", tls}, HttpRoutes(ports)));
  }
  if (ports.allow_metrics) {
    PARLEY_RETURN_IF_ERROR(listen("metrics", {host_, ports.metrics_port, "--metrics-port"},
                                  MetricsRoutes(ports.open_metrics)));
  }
  if (ports.vosk_port) {
    Router router;
    frontend::AddVoskRoutes(router, ports.vosk_sample_rate);
    PARLEY_RETURN_IF_ERROR(
        listen("Vosk", {host_, *ports.vosk_port, "--vosk-port", tls}, std::move(router)));
  }
  if (ports.wyoming_port) {
    if (ports.wyoming_languages.empty()) WarnOfUnknownLanguages();
    PARLEY_RETURN_IF_ERROR(Listen("Wyoming", {host_, *ports.wyoming_port, "--wyoming-port"},
                                  frontend::WyomingProtocol(site_, ports.wyoming_languages)));
  }
  return absl::OkStatus();
}

void ServedPorts::WarnIfOpenToAll(bool mutual_tls) const {
  if (frontend::IsLoopback(host_) || flags_.ports.no_api_key) return;
  if (!keys_.guard_use() && !mutual_tls) {
    LogWarning(absl::StrCat("listening on ", host_, " with no API key, so anybody who can reach ",
                            "this machine can use the server; see --api-key-file"));
  } else if (flags_.ports.wyoming_port) {
    LogWarning("Wyoming carries no API key, so anybody who can reach --wyoming-port can use it");
  }
}

void ServedPorts::WarnOfUnknownLanguages() const {
  for (const serving::ModelHandle& model : frontend::LatestModels(site_)) {
    const RecognizerInfo* recognizer = model->capabilities().recognizer;
    if (recognizer == nullptr || !recognizer->languages.empty()) continue;
    LogWarning(absl::StrCat("model ", model->spec().name,
                            " does not tell its language, so Wyoming announces ",
                            frontend::kDefaultWyomingLanguage, "; set it with --wyoming-language"));
  }
}

absl::Status ServedPorts::Listen(std::string_view name, const frontend::Port& port,
                                 frontend::Protocol protocol) {
  PARLEY_ASSIGN_OR_RETURN(const std::string address, network_->Listen(port, std::move(protocol)));
  announcements_.push_back(
      absl::StrCat("serving ", name, " on ", address, port.tls.on() ? " with TLS" : ""));
  return absl::OkStatus();
}

void ServedPorts::Stop(std::chrono::milliseconds grace) {
  const std::jthread others([&] { network_->Stop(grace); });
  grpc_->Stop(grace);
}

}  // namespace parley::cli
