#include "cli/serve/serve_flags.h"

#include <cstdlib>

#include "cli/common/seconds.h"
#include "frontend/openai/responses/store.h"
#include "frontend/wyoming/protocol.h"
#include "media/resampler.h"
#include "serving/config/model_control.h"
#include "serving/models/llm/llm_model.h"
#include "serving/models/speech/headroom.h"
#include "serving/models/speech/speech_model.h"
#include "serving/tracer.h"

namespace parley::cli {
namespace {

constexpr Range kPorts = {0, kMaxPort};
constexpr Range kTimeouts = {0.001, kMaxSeconds};

// The Docker image sets it, since a variable still holds when a user replaces the arguments.
constexpr const char* kHostVariable = "PARLEY_SERVE_HOST";

std::string HostInEnvironment() {
  const char* host = std::getenv(kHostVariable);
  return host != nullptr ? host : "";
}

// The user has not chosen this address, so nothing may be open on it without the user's word.
absl::Status CheckGuarded(const PortFlags& ports, const std::string& host) {
  if (ports.no_api_key) return absl::OkStatus();
  const std::string listens =
      absl::StrCat("the server would listen on ", host, " ($", kHostVariable, ")");
  if (ports.api_key_file.empty()) {
    return WrongUse(absl::StrCat(
        listens, " with no API key. Make one with `openssl rand -hex 24 > keys`, and run ",
        "`docker run -v \"$PWD/keys:/etc/parley/keys:ro\" -p 8000-8001:8000-8001 parley serve ",
        "--api-key-file /etc/parley/keys`. To let in anybody who can reach it, run ",
        "`docker run -p 127.0.0.1:8000-8001:8000-8001 parley serve --no-api-key`"));
  }
  if (!ports.wyoming_port) return absl::OkStatus();
  return WrongUse(absl::StrCat(listens, ", and Wyoming carries no API key. To let anybody who can ",
                               "reach --wyoming-port use it, add `--host ", host, "`"));
}

std::vector<Flag> RepositoryFlags(ServeFlags& flags) {
  return {
      {"--model-control-mode", &flags.control_mode, Choices{"none", "poll", "explicit"},
       "What to load from the repositories: none loads everything once, poll also reloads what "
       "changes, and explicit loads what --load-model names and clients ask for"},
      {"--load-model NAME", &flags.first_models,
       "In explicit mode, a model to load at the start; * is all"},
      {"--repository-poll-secs SECS", &flags.poll_secs, Range{0.01, kMaxSeconds},
       "In poll mode, the seconds between checks for changes",
       ToSeconds(serving::ControlOptions().poll_interval)},
      {"--allow-file-upload", &flags.allow_uploads,
       "In explicit mode, let clients send a model's files with a load; they are kept in TMPDIR"},
      {"--exit-on-error", &flags.exit_on_error, "Exit if a model fails to load at the start"},
      {"--strict-readiness", &flags.strict_readiness,
       "Report not ready while a model has failed to load"},
  };
}

std::vector<Flag> ProtocolFlags(ServeFlags& flags) {
  PortFlags& ports = flags.ports;
  return {
      {"--vosk-port PORT", &ports.vosk_port, kPorts,
       "The port for Vosk's WebSocket protocol, usually 2700", "off"},
      {"--wyoming-port PORT", &ports.wyoming_port, kPorts,
       "The port for Home Assistant, usually 10300. It has neither TLS nor API keys", "off"},
      {"--metrics-port PORT", &ports.metrics_port, kPorts,
       "The port for Prometheus, which serves only /metrics, without TLS"},
      {"--allow-http", &ports.allow_http, "Open the HTTP port"},
      {"--allow-metrics", &ports.allow_metrics, "Open the metrics port"},
      {"--default-speech-model NAME", &ports.default_speech_model,
       "The speech model for clients that name none, unless it is known to lack their language",
       "among those that have the language, the first Kaldi or Nemotron model for live audio and "
       "the first other one for files"},
      {"--vosk-sample-rate HZ", &ports.vosk_sample_rate,
       Range{media::kMinSampleRate, media::kMaxSampleRate},
       "The sample rate of Vosk clients that name none"},
      {"--wyoming-language CODE", &ports.wyoming_languages,
       "For Wyoming, a language of the models that do not tell theirs, as a Vosk model's name does",
       frontend::kDefaultWyomingLanguage},
      {"--id NAME", &flags.id,
       "The server's name in its metadata, for clients that insist on triton"},
      {"--allow-client-shm", &flags.shared_memory.allowed,
       "Let clients register shared memory regions for their tensors"},
  };
}

std::vector<Flag> AccessFlags(PortFlags& ports) {
  return {
      {"--management-key-file FILE", &ports.management_key_file,
       "API keys, one on each line, that may also load models, change log and trace settings, and "
       "register shared memory. With --api-key-file alone, nobody may"},
      {"--no-api-key", &ports.no_api_key,
       "Let in anybody who can reach the ports. The Docker image needs this or --api-key-file, "
       "unless --host is given"},
      {"--open-metrics", &ports.open_metrics, "Ask for no API key on the metrics port"},
      {"--tls-cert PEM", &ports.tls_cert,
       "Use TLS 1.2 or later on the gRPC, HTTP and Vosk ports, with this certificate chain"},
      {"--tls-key PEM", &ports.tls_key, "The private key of --tls-cert, without a password"},
      {"--tls-client-ca PEM", &ports.tls_client_ca,
       "Require of each client a certificate that an authority in this file has signed"},
      {"--allow-origin ORIGIN", &ports.origins,
       "Let web pages of another origin, such as https://example.com, use the server; * is any"},
  };
}

std::vector<Flag> CapacityFlags(ServeFlags& flags) {
  return {
      {"--max-streams N", &flags.max_streams, Range{1},
       "The most open streams, sessions and whole recordings, over all models"},
      {"--max-load SHARE", &flags.max_load, Range{0, 100},
       "The share of the workers' time that live streams may take, where 1 is all of it and 0 is "
       "no limit. Lower it if other programs share the cores",
       serving::Headroom::Options().max_load},
      {"--max-memory-mb MIB", &flags.max_memory_mb, Range{1},
       "The memory budget in MiB, for models, streams, caches and requests together",
       "90% of the container's limit or the machine's memory"},
      {"--max-calls N", &flags.grpc.max_calls, Range{1},
       "The most open gRPC calls; health checks are still answered"},
      {"--max-connections N", &flags.ports.max_connections, Range{1},
       "The most connections on all ports but gRPC's; health checks are still answered"},
      {"--max-model-queue N", &flags.max_model_queue, Range{1},
       "The most requests that wait for one ONNX model"},
      {"--max-model-queue-bytes BYTES", &flags.max_model_queue_bytes, Range{1},
       "The most bytes that wait for one ONNX model"},
  };
}

std::vector<Flag> SizeFlags(ServeFlags& flags) {
  PortFlags& ports = flags.ports;
  return {
      {"--max-request-bytes BYTES", &flags.grpc.max_request_bytes, Range{1024},
       "The largest gRPC request, and the largest encoded audio file sent in chunks"},
      {"--http-max-input-size BYTES", &ports.max_body_bytes, Range{1},
       "The largest HTTP body, as sent and as decompressed, except for uploaded recordings"},
      {"--max-upload-mb MIB", &ports.max_upload_mb, Range{1},
       "The largest recording uploaded over HTTP, in MiB. It is kept in TMPDIR"},
      {"--max-message-bytes BYTES", &ports.max_message_bytes, Range{1},
       "The largest WebSocket message or Wyoming payload"},
      {"--max-queued-requests N", &flags.max_queued_requests, Range{1},
       "The most unanswered requests and unsent responses of one gRPC stream, socket or sequence. "
       "The server stops reading a stream or socket that has this many"},
      {"--max-queued-bytes BYTES", &flags.max_queued_bytes, Range{1},
       "As --max-queued-requests, but in bytes"},
      {"--stored-responses-mb MIB", &ports.stored_responses_mb, Range{0},
       "The memory for what /v1/responses stores, in MiB; 0 stores nothing",
       absl::StrCat(frontend::openai::StoreLimits().bytes >> 20,
                    ", or a sixteenth of --max-memory-mb if that is less")},
      {"--max-shm-regions N", &flags.shared_memory.max_regions, Range{1},
       "The most registered shared memory regions"},
  };
}

std::vector<Flag> TimeoutFlags(ServeFlags& flags) {
  const frontend::ConnectionLimits connection;
  return {
      {"--idle-timeout-secs SECS", &flags.idle_timeout_secs, kTimeouts,
       "End a sequence that is idle for this many seconds, unless config.pbtxt sets a limit",
       absl::StrCat(ToSeconds(serving::SpeechModelOptions().idle_limit), ", or ",
                    ToSeconds(serving::LlmModelOptions().idle_limit), " for a language model")},
      {"--socket-idle-secs SECS", &flags.ports.idle_secs, kTimeouts,
       "Close a WebSocket or Wyoming connection after this many seconds with no message or work",
       absl::StrCat("--idle-timeout-secs if given, else ", ToSeconds(connection.idle))},
      {"--http-timeout-secs SECS", &flags.ports.timeout_secs, kTimeouts,
       absl::StrCat("The seconds that a client has for a TLS handshake, for a request's headers, "
                    "and to send or read each ",
                    frontend::ConnectionLimits::kProgressBytes >> 10, " KiB"),
       ToSeconds(connection.timeout)},
      {"--stored-responses-secs SECS", &flags.ports.stored_responses_secs, kTimeouts,
       "Forget a stored response after this many seconds without use",
       ToSeconds(frontend::openai::StoreLimits().idle)},
      {"--drain-delay-secs SECS", &flags.drain_delay_secs, Range{0, kMaxSeconds},
       "After SIGTERM or SIGINT, report not ready but take new work for this many seconds, so that "
       "a load balancer has time to notice"},
      {"--exit-timeout-secs SECS", &flags.exit_timeout_secs, Range{0, kMaxSeconds},
       "The seconds that open streams have to finish after the drain delay; then they are cut off"},
  };
}

std::vector<Flag> GrpcFlags(frontend::GrpcOptions& grpc) {
  frontend::TlsOptions& tls = grpc.tls;
  frontend::KeepaliveOptions& keepalive = grpc.keepalive;
  return {
      {"--grpc-use-ssl", &tls.enabled,
       "Use TLS for gRPC alone, where it takes precedence over --tls-cert"},
      {"--grpc-use-ssl-mutual", &tls.mutual,
       "Use TLS and require client certificates; without --tls-cert, for HTTP and Vosk too"},
      {"--grpc-server-cert PEM", &tls.certificate_chain,
       "The server's certificate chain, for --grpc-use-ssl"},
      {"--grpc-server-key PEM", &tls.private_key,
       "The private key of --grpc-server-cert, without a password"},
      {"--grpc-root-cert PEM", &tls.root_certificates,
       "The authorities that sign client certificates, for --grpc-use-ssl-mutual"},
      {"--grpc-infer-response-compression-level", &grpc.response_compression,
       Choices{"none", "low", "medium", "high"},
       "How hard to compress responses. Requests may always use gzip or deflate"},
      {"--grpc-keepalive-time MS", &keepalive.time_ms, Range{1},
       "The milliseconds of silence before the server sends a ping"},
      {"--grpc-keepalive-timeout MS", &keepalive.timeout_ms, Range{1},
       "The milliseconds to wait for a ping's answer before closing the connection"},
      {"--grpc-keepalive-permit-without-calls", &keepalive.permit_without_calls,
       "Allow pings on a connection with no open call"},
      {"--grpc-http2-max-pings-without-data N", &keepalive.max_pings_without_data, Range{0},
       "The most pings that the server sends with no data between them; 0 is no limit"},
      {"--grpc-http2-min-recv-ping-interval-without-data MS",
       &keepalive.min_recv_ping_interval_without_data_ms, Range{0},
       "The milliseconds that a client must leave between pings; an earlier ping is a strike"},
      {"--grpc-http2-max-ping-strikes N", &keepalive.max_ping_strikes, Range{0},
       "Drop a client that has more strikes than this; 0 is no limit"},
  };
}

std::vector<Flag> LoggingFlags(ServeFlags& flags) {
  const serving::TraceOptions trace;
  return {
      {"--trace-config KEY=VALUE", &flags.trace_config,
       absl::StrCat("Trace requests in Triton's format. level=TIMESTAMPS or level=TENSORS "
                    "turns tracing on. rate=N traces one request in N, by default ",
                    *trace.settings.rate,
                    ", and count=N stops after N traces. triton,file=FILE writes them there "
                    "instead of to the log, and triton,log-frequency=N puts N in each of FILE.0, "
                    "FILE.1 and so on. triton,tensor-data=true adds the tensors' data to TENSORS. "
                    "triton,max-bytes=N stops at that size, by default ",
                    trace.max_bytes >> 20, " MiB")},
      {"--log-verbose N", &flags.log_verbose, Range{0},
       "Above 0, log each request's id, model, status and time", "0, or 1 with --log-level debug"},
      {"--log-format", &flags.log_format, Choices{"default", "iso8601", "json"},
       "iso8601 gives times in UTC, and json lines with time, level, message and any request_id"},
  };
}

}  // namespace

std::vector<Flag> ServeFlags::CommonFlags() {
  return {{"--model [NAME=]SOURCE", &models,
           "A model to serve: a folder, an ONNX file, or a name that `parley pull` takes. Without "
           "NAME, it is served under the last part of SOURCE",
           "if no flag names a model or a repository, the SOURCE default: Parakeet where it knows "
           "the language, and otherwise Whisper base"},
          {"--model-repository,--model-store DIR", &repositories,
           "A folder of models in Triton's layout"},
          {"--voice NAME=SPEECH,LLM[,SYNTHESIS]", &voices,
           "A voice model, which answers speech. It is made of a speech model, a language model "
           "and, for spoken answers, a synthesis model, each a served name or a SOURCE"},
          {"--host ADDRESS", &host,
           "The address of all ports. 0.0.0.0 opens them to other machines, so add --api-key-file",
           absl::StrCat("$", kHostVariable, ", or ", grpc.host)},
          {"--http-port PORT", &ports.http_port, kPorts,
           "The port for OpenAI's API at /v1, KServe's REST at /v2, /metrics and the console. For "
           "any port, 0 picks a free one, which the log names"},
          {"--grpc-port PORT", &grpc.port, kPorts, "The port for Triton's gRPC protocol"},
          {"--api-key-file FILE", &ports.api_key_file,
           "Require one of these keys, each on a line as KEY or KEY # LABEL, except for health "
           "checks and Wyoming",
           "no key is needed"}};
}

std::vector<FlagGroup> ServeFlags::Groups() {
  return {engine.HardwareGroup(),
          {"Protocols", ProtocolFlags(*this)},
          {"Access and TLS", AccessFlags(ports)},
          {"Loading models", RepositoryFlags(*this)},
          engine.KaldiGroup(),
          engine.NemotronGroup(),
          language.ModelGroup(),
          language.MediaGroup(),
          {"Capacity (past a limit, new work gets UNAVAILABLE or 503)", CapacityFlags(*this)},
          {"Request limits", SizeFlags(*this)},
          {"Timeouts and shutdown", TimeoutFlags(*this)},
          {"gRPC (with Triton's names)", GrpcFlags(grpc)},
          {kLoggingHeading, LoggingFlags(*this)}};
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
  if (ports.tls_cert.empty() != ports.tls_key.empty() ||
      (ports.tls_cert.empty() && !ports.tls_client_ca.empty())) {
    return WrongUse("TLS needs both --tls-cert and --tls-key");
  }
  if (ports.no_api_key && !ports.api_key_file.empty()) {
    return WrongUse("--no-api-key and --api-key-file contradict each other; leave one out");
  }
  return host.empty() && !HostInEnvironment().empty() ? CheckGuarded(ports, Host())
                                                      : absl::OkStatus();
}

std::string ServeFlags::Host() const {
  const std::string chosen = host.empty() ? HostInEnvironment() : host;
  return chosen.empty() ? grpc.host : chosen;
}

void ServeFlags::ApplyLogSettings() const {
  LogSettings settings = GetLogSettings();
  settings.verbose_level = log_verbose.value_or(settings.verbose_level);
  settings.utc = log_format == "iso8601";
  settings.json = log_format == "json";
  SetLogSettings(settings);
}

frontend::TlsOptions PortFlags::Tls() const {
  return {.enabled = !tls_cert.empty(),
          .mutual = !tls_client_ca.empty(),
          .certificate_chain = tls_cert,
          .private_key = tls_key,
          .root_certificates = tls_client_ca};
}

frontend::ConnectionLimits PortFlags::Limits(std::optional<double> stream_idle_secs) const {
  frontend::ConnectionLimits limits{.max_body_bytes = static_cast<size_t>(max_body_bytes),
                                    .max_upload_bytes = static_cast<uint64_t>(max_upload_mb) << 20,
                                    .max_message_bytes = static_cast<size_t>(max_message_bytes)};
  if (timeout_secs) limits.timeout = FromSeconds(*timeout_secs);
  if (const auto idle = idle_secs ? idle_secs : stream_idle_secs) limits.idle = FromSeconds(*idle);
  return limits;
}

}  // namespace parley::cli
