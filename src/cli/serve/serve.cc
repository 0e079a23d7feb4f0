#include <semaphore.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/memory_budget.h"
#include "base/status_macros.h"
#include "cli/commands.h"
#include "cli/serve/serve_flags.h"
#include "cli/serve/serve_models.h"
#include "cli/serve/serve_network.h"
#include "serving/config/service.h"

namespace parley::cli {
namespace {

using namespace std::chrono_literals;

// Counts SIGTERM and SIGINT. It uses a semaphore, which is async-signal-safe.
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

// A load, or a run of an ONNX model, cannot be interrupted, and would hold up the exit.
void ExitAtLatestAfter(std::chrono::seconds wait) {
  Clock::System().RunAt(Clock::System().Now() + wait + 3s, [] {
    LogWarning("stopped, with work still running");
    std::_Exit(0);
  });
}

// A load balancer sends new streams until its next check of readiness. False after a second signal.
bool ServeOnFor(std::chrono::seconds delay, StopSignals& signals) {
  if (delay == 0s) return true;
  LogInfo(absl::StrCat("no longer ready; taking new work for ", delay.count(), " s more"));
  const auto end = std::chrono::steady_clock::now() + delay;
  while (std::chrono::steady_clock::now() < end) {
    if (signals.Take()) return false;
    std::this_thread::sleep_for(20ms);
  }
  return true;
}

// Lets the open streams finish, until the deadline or a second signal.
void Drain(serving::SequenceTable& sequences, ServedPorts& ports, StopSignals& signals,
           std::chrono::seconds limit) {
  sequences.Drain();
  ExitAtLatestAfter(limit);
  LogInfo(absl::StrCat("stopping; waiting up to ", limit.count(), " s for ",
                       sequences.active_sequences(), " open streams"));
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (sequences.active_sequences() > 0) {
    if (std::chrono::steady_clock::now() >= deadline || signals.Take()) {
      LogWarning(absl::StrCat("cutting off ", sequences.active_sequences(), " open streams"));
      ExitAtLatestAfter(0s);
      ports.Stop(100ms);
      return;
    }
    std::this_thread::sleep_for(20ms);
  }
  // What is left of the time is for responses that slow clients have yet to read.
  const auto left = deadline - std::chrono::steady_clock::now();
  ports.Stop(std::max(std::chrono::ceil<std::chrono::milliseconds>(left), 100ms));
}

void WarnOfLimits(const ServeFlags& flags, const serving::Repository& models) {
  for (const serving::ModelHandle& model : models.All()) {
    const serving::ModelSpec& spec = model->spec();
    if (spec.max_sequences > flags.max_streams) {
      LogWarning(absl::StrCat("model ", spec.name, ": config.pbtxt allows ", *spec.max_sequences,
                              " sequences, but --max-streams is ", flags.max_streams));
    }
  }
}

absl::Status Serve(const ServeFlags& flags, const std::vector<serving::Backend>& more_backends) {
  PARLEY_RETURN_IF_ERROR(flags.Check());
  flags.ApplyLogSettings();
  frontend::PrepareGrpc();
  PARLEY_ASSIGN_OR_RETURN(
      frontend::ApiKeys keys,
      frontend::ApiKeys::Read(flags.ports.api_key_file, flags.ports.management_key_file));
  auto trace_options = serving::TraceOptions::Parse(flags.trace_config);
  if (!trace_options.ok()) return WrongUse(trace_options.status().message());
  PARLEY_RETURN_IF_ERROR(flags.engine.Apply());
  MemoryBudget::Shared().SetLimit(flags.max_memory_mb
                                      ? static_cast<size_t>(*flags.max_memory_mb) << 20
                                      : MemoryBudget::DefaultLimit());
  PARLEY_ASSIGN_OR_RETURN(serving::ControlOptions control_options,
                          ControlOptionsOf(flags, more_backends));

  serving::Repository models;
  serving::ModelControl control(std::move(control_options), models);
  PARLEY_RETURN_IF_ERROR(control.Start());
  WarnOfLimits(flags, models);

  const auto sequences = std::make_shared<serving::SequenceTable>(
      serving::SequenceLimits{.max_sequences = flags.max_streams,
                              .max_queued_requests = static_cast<size_t>(flags.max_queued_requests),
                              .max_queued_bytes = static_cast<size_t>(flags.max_queued_bytes)},
      Clock::System());
  serving::SharedMemory::Options sharing = flags.shared_memory;
  sharing.device = flags.engine.device();
  serving::SharedMemory shared_memory(sharing);
  serving::Tracer tracer(*std::move(trace_options));
  const serving::Dispatcher dispatcher(models, *sequences, tracer, Clock::System());
  const serving::Service service{flags.id, models,        dispatcher, *sequences,
                                 control,  shared_memory, tracer};

  StopSignals signals;
  ServedPorts ports(flags, service, std::move(keys));
  PARLEY_RETURN_IF_ERROR(ports.Open());
  signals.Wait();
  control.Close();
  const bool patient = ServeOnFor(std::chrono::seconds(flags.drain_delay_secs), signals);
  Drain(*sequences, ports, signals, std::chrono::seconds(patient ? flags.exit_timeout_secs : 0));
  LogInfo("stopped");
  return absl::OkStatus();
}

}  // namespace

Command ServeCommand() { return ServeCommandWith({}); }

Command ServeCommandWith(std::vector<serving::Backend> more_backends) {
  auto flags = std::make_shared<ServeFlags>();
  return {.name = "serve",
          .summary = "Serve models to Triton, OpenAI, Vosk and Wyoming clients, and to browsers",
          .flags = flags->CommonFlags(),
          .groups = flags->Groups(),
          .run = [flags, more = std::move(more_backends)] { return Serve(*flags, more); }};
}

}  // namespace parley::cli
