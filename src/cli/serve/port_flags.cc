#include "cli/serve/port_flags.h"

#include <chrono>

#include "media/resampler.h"

namespace parley::cli {
namespace {

Clock::Duration FromSeconds(double seconds) {
  return std::chrono::round<Clock::Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace

void PortFlags::AddTo(std::vector<Flag>& flags) {
  const std::vector<Flag> more = {
      NumberFlag("--http-port", "The port for OpenAI's API, KServe's REST and the console",
                 &http_port, 0, kMaxPort),
      NumberFlag("--metrics-port", "The port for Prometheus", &metrics_port, 0, kMaxPort),
      NumberFlag("--vosk-port", "The port for Vosk's WebSocket, usually 2700 (default: off)",
                 &vosk_port, 0, kMaxPort),
      NumberFlag("--wyoming-port", "The port for Home Assistant, usually 10300 (default: off)",
                 &wyoming_port, 0, kMaxPort),
      {"--allow-http", "Open the HTTP port (default: true)", &allow_http},
      {"--allow-metrics", "Open the metrics port (default: true)", &allow_metrics},
      {"--api-key-file", "Serve only clients with one of these keys, one on each line",
       &api_key_file, "FILE"},
      {"--management-key-file", "The keys that may also load models and change settings",
       &management_key_file, "FILE"},
      {"--open-metrics", "Ask for no key on the metrics port", &open_metrics},
      {"--tls-cert", "Use TLS with this certificate chain for gRPC, HTTP and Vosk", &tls_cert,
       "PEM"},
      {"--tls-key", "The private key of --tls-cert", &tls_key, "PEM"},
      {"--tls-client-ca", "Demand a certificate of each client, from these authorities",
       &tls_client_ca, "PEM"},
      {"--allow-origin",
       "Let web pages from here use the server, such as https://example.com. May be repeated",
       &origins, "ORIGIN"},
      {"--default-speech-model", "The model for OpenAI, Vosk and Wyoming clients that name none",
       &default_speech_model, "NAME"},
      NumberFlag("--vosk-sample-rate", "For Vosk clients that name none", &vosk_sample_rate,
                 media::kMinSampleRate, media::kMaxSampleRate),
      {"--wyoming-language",
       "A language to announce for Kaldi models. May be repeated (default: en)", &wyoming_languages,
       "CODE"},
      NumberFlag("--max-connections", "The most connections at once, apart from gRPC's",
                 &max_connections, 1),
      NumberFlag("--http-max-input-size", "The most bytes in an HTTP request's body",
                 &max_body_bytes, 1),
      NumberFlag("--max-upload-mb", "The largest recording that is uploaded over HTTP, in MiB",
                 &max_upload_mb, 1),
      NumberFlag("--max-message-bytes", "The largest WebSocket message or Wyoming payload",
                 &max_message_bytes, 1),
      NumberFlag("--http-timeout-secs",
                 "How long a client may take to send a request's head or 64 KiB, or to read "
                 "(default: 60)",
                 &timeout_secs, 0.001, kMaxSeconds),
      NumberFlag("--socket-idle-secs",
                 "How long a WebSocket or a Wyoming connection may be idle (default: "
                 "--idle-timeout-secs if that is given, else 600)",
                 &idle_secs, 0.001, kMaxSeconds),
  };
  flags.insert(flags.end(), more.begin(), more.end());
}

absl::Status PortFlags::Check() const {
  if (tls_cert.empty() != tls_key.empty() || (tls_cert.empty() && !tls_client_ca.empty())) {
    return WrongUse("TLS needs both --tls-cert and --tls-key");
  }
  return absl::OkStatus();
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
