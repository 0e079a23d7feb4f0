#include <semaphore.h>

#include <chrono>
#include <csignal>
#include <limits>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/status_macros.h"
#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/serve_models.h"
#include "frontend/grpc/server.h"
#include "serving/models/speech/speech_model.h"
#include "serving/repository.h"
#include "serving/sequence_table.h"

namespace parley::cli {
namespace {

using namespace std::chrono_literals;

struct ServeFlags {
  std::vector<std::string> models;
  std::vector<std::string> repositories;
  EngineFlags engine;
  frontend::GrpcOptions grpc;
  std::optional<int> http_port;
  std::optional<int> metrics_port;
  int max_streams = serving::SequenceLimits().max_sequences;
  int max_queued_requests = static_cast<int>(serving::SequenceLimits().max_queued_requests);
  int max_queued_bytes = static_cast<int>(serving::SequenceLimits().max_queued_bytes);
  std::optional<double> idle_timeout_secs;
  int exit_timeout_secs = 30;
};

// Counts SIGTERM and SIGINT. A handler can do no more than post to a semaphore.
class StopSignals {
 public:
  StopSignals() {
    sem_init(&received_, 0, 0);
    struct sigaction action{};
    action.sa_handler = [](int) { sem_post(&received_); };
    action.sa_flags = SA_RESTART;
    sigaction(SIGTERM, &action, nullptr);
    sigaction(SIGINT, &action, nullptr);
  }

  void Wait() {
    while (sem_wait(&received_) != 0) {
    }
  }
  bool Take() { return sem_trywait(&received_) == 0; }

 private:
  static inline sem_t received_;
};

serving::SpeechModelOptions SpeechOptions(const ServeFlags& flags) {
  serving::SpeechModelOptions options{
      .recognizer = flags.engine.recognizer_options(),
      .max_file_bytes = static_cast<size_t>(flags.grpc.max_request_bytes)};
  if (flags.idle_timeout_secs) {
    options.idle_limit = std::chrono::round<Clock::Duration>(*flags.idle_timeout_secs * 1s);
  }
  return options;
}

absl::Status LoadModels(const ServeFlags& flags, serving::Repository& models) {
  for (const std::string& folder : flags.repositories) {
    PARLEY_RETURN_IF_ERROR(LoadModelRepository(folder, SpeechOptions(flags), models));
  }
  for (const std::string& flag : flags.models) {
    PARLEY_RETURN_IF_ERROR(LoadModelFlag(flag, SpeechOptions(flags), models));
  }
  for (const serving::ModelHandle& model : models.All()) {
    const serving::ModelSpec& spec = model->spec();
    LogInfo(absl::StrCat("model ", spec.name, ": version ", spec.version, " is ready"));
    if (spec.max_sequences > flags.max_streams) {
      LogWarning(absl::StrCat("model ", spec.name, ": config.pbtxt allows ", *spec.max_sequences,
                              " sequences, but --max-streams is ", flags.max_streams));
    }
  }
  return absl::OkStatus();
}

// Lets the open streams finish, until the deadline or a second signal.
void Drain(serving::SequenceTable& sequences, frontend::GrpcServer& server, StopSignals& signals,
           std::chrono::seconds limit) {
  sequences.Drain();
  server.ReportNotReady();
  LogInfo(absl::StrCat("stopping; waiting up to ", limit.count(), " s for ",
                       sequences.active_sequences(), " open streams"));
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (sequences.active_sequences() > 0) {
    if (std::chrono::steady_clock::now() >= deadline || signals.Take()) {
      LogWarning(absl::StrCat("cutting off ", sequences.active_sequences(), " open streams"));
      server.Stop(100ms);
      return;
    }
    std::this_thread::sleep_for(20ms);
  }
  // What is left of the time is for responses that slow clients have yet to read.
  const auto left = deadline - std::chrono::steady_clock::now();
  server.Stop(std::max(std::chrono::ceil<std::chrono::milliseconds>(left), 100ms));
}

absl::Status Serve(const ServeFlags& flags) {
  if (flags.models.empty() && flags.repositories.empty()) {
    return WrongUse("name a model with --model or --model-repository");
  }
  PARLEY_RETURN_IF_ERROR(flags.engine.ApplyThreads());
  serving::Repository models;
  PARLEY_RETURN_IF_ERROR(LoadModels(flags, models));
  if (flags.http_port || flags.metrics_port) {
    LogWarning("this version serves gRPC only, so --http-port and --metrics-port have no effect");
  }

  const auto sequences = std::make_shared<serving::SequenceTable>(
      serving::SequenceLimits{.max_sequences = flags.max_streams,
                              .max_queued_requests = static_cast<size_t>(flags.max_queued_requests),
                              .max_queued_bytes = static_cast<size_t>(flags.max_queued_bytes)},
      Clock::System());
  StopSignals signals;
  PARLEY_ASSIGN_OR_RETURN(const auto server,
                          frontend::GrpcServer::Start(flags.grpc, models, *sequences));
  LogInfo(absl::StrCat("serving gRPC on ", server->address()));
  signals.Wait();
  Drain(*sequences, *server, signals, std::chrono::seconds(flags.exit_timeout_secs));
  LogInfo("stopped");
  return absl::OkStatus();
}

template <typename Number>
Flag NumberFlag(const char* name, const char* help, Number* value, double least,
                double most = std::numeric_limits<int>::max()) {
  return {.name = name, .help = help, .value = value, .value_name = "N", .range = {{least, most}}};
}

}  // namespace

Command ServeCommand() {
  auto flags = std::make_shared<ServeFlags>();
  constexpr int kMaxPort = 65535;
  constexpr int kYear = 365 * 24 * 3600;
  std::vector<Flag> table = {
      {.name = "--model",
       .help = "A model to serve: a folder or a published name. May be repeated",
       .value = &flags->models,
       .value_name = "[NAME=]SOURCE"},
      {.name = "--model-repository",
       .help = "A folder of models in Triton's layout. May be repeated",
       .value = &flags->repositories,
       .value_name = "DIR"},
      {.name = "--host",
       .help = "The address to listen on; 0.0.0.0 is all of them",
       .value = &flags->grpc.host,
       .value_name = "ADDRESS"},
      NumberFlag("--grpc-port", "The port for Triton's gRPC protocol; 0 picks a free one",
                 &flags->grpc.port, 0, kMaxPort),
      NumberFlag("--http-port", "No effect: this version serves gRPC only", &flags->http_port, 0,
                 kMaxPort),
      NumberFlag("--metrics-port", "No effect: this version serves gRPC only", &flags->metrics_port,
                 0, kMaxPort),
      NumberFlag("--max-streams", "The most audio streams at once, over all models",
                 &flags->max_streams, 1),
      NumberFlag("--max-calls", "The most gRPC calls open at once", &flags->grpc.max_calls, 1),
      NumberFlag("--max-request-bytes", "The largest request, and the largest encoded file",
                 &flags->grpc.max_request_bytes, 1024),
      NumberFlag("--max-queued-requests", "The most requests that wait in a call or a sequence",
                 &flags->max_queued_requests, 1),
      NumberFlag("--max-queued-bytes", "The most bytes that wait in a call or a sequence",
                 &flags->max_queued_bytes, 1),
      NumberFlag("--idle-timeout-secs",
                 "How long a stream may be idle, unless config.pbtxt says (default: 60)",
                 &flags->idle_timeout_secs, 0.001, kYear),
      NumberFlag("--exit-timeout-secs", "How long open streams may go on after SIGTERM",
                 &flags->exit_timeout_secs, 0, kYear),
  };
  flags->engine.AddTo(table);
  return {.name = "serve",
          .summary = "Serve models over Triton's gRPC protocol",
          .flags = std::move(table),
          .run = [flags] { return Serve(*flags); }};
}

}  // namespace parley::cli
