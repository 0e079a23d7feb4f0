#include "cli/serve/serve_flags.h"

namespace parley::cli {
namespace {

std::vector<Flag> ModelFlags(ServeFlags& flags) {
  return {
      {"--model",
       std::string("A model to serve: a folder, an ONNX file or a published name. May be repeated "
                   "(default: ") +
           kDefaultSpeechModel + ")",
       &flags.models, "[NAME=]SOURCE"},
      {"--voice",
       "A model that listens and answers, made of two served models or sources. May be repeated",
       &flags.voices, "NAME=SPEECH,LLM"},
      {"--model-repository,--model-store", "A folder of models in Triton's layout. May be repeated",
       &flags.repositories, "DIR"},
      {.name = "--model-control-mode",
       .help = "Load the repositories once, whenever they change, or as clients ask",
       .value = &flags.control_mode,
       .choices = {"none", "poll", "explicit"}},
      {"--load-model", "In explicit mode, a model to load at the start; * is all. May be repeated",
       &flags.first_models, "NAME"},
      NumberFlag("--repository-poll-secs", "In poll mode, the time between looks (default: 15)",
                 &flags.poll_secs, 0.01, kMaxSeconds),
      {"--allow-file-upload", "In explicit mode, let clients send a model's files",
       &flags.allow_uploads},
      {"--exit-on-error", "Do not start if a model fails to load (default: true)",
       &flags.exit_on_error},
      {"--strict-readiness", "Be ready only if no model has failed to load (default: true)",
       &flags.strict_readiness},
  };
}

std::vector<Flag> NetworkFlags(ServeFlags& flags) {
  frontend::TlsOptions& tls = flags.grpc.tls;
  frontend::KeepaliveOptions& keepalive = flags.grpc.keepalive;
  return {
      {"--host", "The address to listen on; 0.0.0.0 is all of them", &flags.grpc.host, "ADDRESS"},
      NumberFlag("--grpc-port", "The port for Triton's gRPC protocol; 0 picks a free one",
                 &flags.grpc.port, 0, kMaxPort),
      {"--id", "The server's name in its metadata", &flags.id, "NAME"},
      {"--allow-client-shm", "Let clients register shared memory", &flags.shared_memory.allowed},
      {"--grpc-use-ssl", "Use TLS for gRPC", &tls.enabled},
      {"--grpc-use-ssl-mutual", "Use TLS, and demand a certificate of each client", &tls.mutual},
      {"--grpc-server-cert", "The server's certificate chain", &tls.certificate_chain, "PEM"},
      {"--grpc-server-key", "The server's private key", &tls.private_key, "PEM"},
      {"--grpc-root-cert", "The authorities that vouch for clients", &tls.root_certificates, "PEM"},
      {.name = "--grpc-infer-response-compression-level",
       .help = "How hard to compress responses",
       .value = &flags.grpc.response_compression,
       .choices = {"none", "low", "medium", "high"}},
      NumberFlag("--grpc-keepalive-time", "Milliseconds of silence before a ping",
                 &keepalive.time_ms, 1),
      NumberFlag("--grpc-keepalive-timeout", "Milliseconds to wait for a ping's answer",
                 &keepalive.timeout_ms, 1),
      {"--grpc-keepalive-permit-without-calls", "Allow pings with no call open (default: true)",
       &keepalive.permit_without_calls},
      NumberFlag("--grpc-http2-max-pings-without-data",
                 "Pings to send with no data between; 0 is any", &keepalive.max_pings_without_data,
                 0),
      NumberFlag("--grpc-http2-min-recv-ping-interval-without-data",
                 "Milliseconds that a client must leave between pings",
                 &keepalive.min_recv_ping_interval_without_data_ms, 0),
      NumberFlag("--grpc-http2-max-ping-strikes", "Early pings to bear; 0 is any",
                 &keepalive.max_ping_strikes, 0),
  };
}

std::vector<Flag> LimitFlags(ServeFlags& flags) {
  return {
      NumberFlag("--max-streams", "The most sequences at once, over all models", &flags.max_streams,
                 1),
      NumberFlag("--max-load",
                 "The share of the workers' time that live streams may take before new ones are "
                 "refused; 0 is no limit (default: 0.85)",
                 &flags.max_load, 0, 100),
      NumberFlag("--max-memory-mb",
                 "The MiB of memory at which new work is refused (default: 90% of the container's "
                 "or the machine's)",
                 &flags.max_memory_mb, 1),
      NumberFlag("--max-calls", "The most gRPC calls open at once", &flags.grpc.max_calls, 1),
      NumberFlag("--max-request-bytes", "The largest request, and the largest encoded file",
                 &flags.grpc.max_request_bytes, 1024),
      NumberFlag("--max-queued-requests", "The most requests that wait in a call or a sequence",
                 &flags.max_queued_requests, 1),
      NumberFlag("--max-queued-bytes", "The most bytes that wait in a call or a sequence",
                 &flags.max_queued_bytes, 1),
      NumberFlag("--max-model-queue", "The most requests that wait for one ONNX model",
                 &flags.max_model_queue, 1),
      NumberFlag("--max-model-queue-bytes", "The most bytes that wait for one ONNX model",
                 &flags.max_model_queue_bytes, 1),
      NumberFlag("--max-shm-regions", "The most shared memory regions at once",
                 &flags.shared_memory.max_regions, 1),
      NumberFlag("--idle-timeout-secs",
                 "How long a sequence may be idle, unless config.pbtxt says (default: 60; for a "
                 "language model, 1800)",
                 &flags.idle_timeout_secs, 0.001, kMaxSeconds),
      NumberFlag("--drain-delay-secs",
                 "How long new work is still taken after SIGTERM, so that a load balancer has time "
                 "to see that the server is not ready",
                 &flags.drain_delay_secs, 0, kMaxSeconds),
      NumberFlag("--exit-timeout-secs", "How long open streams may go on after that delay",
                 &flags.exit_timeout_secs, 0, kMaxSeconds),
  };
}

std::vector<Flag> ReportFlags(ServeFlags& flags) {
  return {
      {"--trace-config", "Such as level=TIMESTAMPS, rate=100 or file=trace.json. May be repeated",
       &flags.trace_config, "KEY=VALUE"},
      NumberFlag("--log-verbose", "Above 0, log a line for each request", &flags.log_verbose, 0),
      {.name = "--log-format",
       .help = "iso8601 gives times in UTC, and json an object on each line",
       .value = &flags.log_format,
       .choices = {"default", "iso8601", "json"}},
  };
}

}  // namespace

std::vector<Flag> ServeFlags::Table() {
  std::vector<Flag> table = ModelFlags(*this);
  engine.AddTo(table);
  language.AddTo(table);
  for (const auto& more : {NetworkFlags(*this), LimitFlags(*this), ReportFlags(*this)}) {
    table.insert(table.end(), more.begin(), more.end());
  }
  ports.AddTo(table);
  return table;
}

absl::Status ServeFlags::Check() const {
  if (control_mode != "explicit" && (allow_uploads || !first_models.empty())) {
    return WrongUse("--load-model and --allow-file-upload need --model-control-mode explicit");
  }
  const frontend::TlsOptions& tls = grpc.tls;
  const bool secure = tls.enabled || tls.mutual;
  if (secure == tls.certificate_chain.empty() || secure == tls.private_key.empty()) {
    return WrongUse("TLS needs all of --grpc-use-ssl, --grpc-server-cert and --grpc-server-key");
  }
  if (tls.mutual && tls.root_certificates.empty()) {
    return WrongUse("--grpc-use-ssl-mutual needs --grpc-root-cert, to check clients against");
  }
  if (!tls.mutual && !tls.root_certificates.empty()) {
    LogWarning("clients are not checked against --grpc-root-cert without --grpc-use-ssl-mutual");
  }
  return ports.Check();
}

void ServeFlags::ApplyLogSettings() const {
  LogSettings settings = GetLogSettings();
  settings.verbose_level = log_verbose.value_or(settings.verbose_level);
  settings.utc = log_format == "iso8601";
  settings.json = log_format == "json";
  SetLogSettings(settings);
}

}  // namespace parley::cli
