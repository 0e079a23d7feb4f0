#include "cli/common/server_flags.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text_lines.h"

namespace parley::cli {
namespace {

constexpr std::chrono::seconds kAnswerLimit{10};

absl::Status CheckAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == 0 || colon == std::string_view::npos || address.find('/') < colon ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port == 0 || port > 65535) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the server's address is \"", address, "\", but must be HOST:PORT, as in 127.0.0.1:8001"));
  }
  return absl::OkStatus();
}

// Empty if there is none.
absl::StatusOr<std::string> FindKey(const std::string& file) {
  if (file.empty()) {
    const char* key = std::getenv("PARLEY_API_KEY");
    return key != nullptr ? key : "";
  }
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadTextLines(file, 1 << 20));
  for (const TextLine& line : lines) {
    if (!line.text.starts_with('#')) return line.text;
  }
  return absl::InvalidArgumentError(absl::StrCat(file, " has no key; write it on a line"));
}

}  // namespace

void ServerFlags::AddTo(std::vector<Flag>& flags, std::string server_help) {
  flags.push_back({.name = "--server",
                   .help = std::move(server_help),
                   .value = &address_,
                   .value_name = "HOST:PORT"});
  flags.push_back({.name = "--api-key-file",
                   .help = "Send the server this file's first key (default: $PARLEY_API_KEY)",
                   .value = &key_file_,
                   .value_name = "FILE"});
  flags.push_back({.name = "--tls",
                   .help = "Reach the server over TLS; each --tls- flag implies this",
                   .value = &tls_});
  flags.push_back({.name = "--tls-root-cert",
                   .help = "Trust these PEM certificates (default: the system's)",
                   .value = &tls_options_.root_certificates_file,
                   .value_name = "FILE"});
  flags.push_back({.name = "--tls-cert",
                   .help = "This client's PEM certificate, for mutual TLS",
                   .value = &tls_options_.certificate_chain_file,
                   .value_name = "FILE"});
  flags.push_back({.name = "--tls-key",
                   .help = "The PEM key of --tls-cert",
                   .value = &tls_options_.private_key_file,
                   .value_name = "FILE"});
  flags.push_back({.name = "--tls-server-name",
                   .help = "The name in the server's certificate (default: HOST)",
                   .value = &tls_options_.server_name,
                   .value_name = "NAME"});
}

bool ServerFlags::tls() const {
  return tls_ || !tls_options_.root_certificates_file.empty() ||
         !tls_options_.certificate_chain_file.empty() || !tls_options_.private_key_file.empty() ||
         !tls_options_.server_name.empty();
}

absl::Status ServerFlags::CheckUse() const {
  if (tls() && !has_address()) return WrongUse("the --tls flags need --server");
  if (tls_options_.certificate_chain_file.empty() != tls_options_.private_key_file.empty()) {
    return WrongUse("--tls-cert and --tls-key go together; give both");
  }
  return absl::OkStatus();
}

absl::StatusOr<client::Client> ServerFlags::NewClient() const {
  PARLEY_RETURN_IF_ERROR(CheckAddress(address_));
  client::ClientOptions options;
  options.liveness = client::LivenessOptions{.timeout = kAnswerLimit};
  options.channel_arguments["grpc.enable_retries"] = 0;  // or gRPC keeps what it has sent
  options.use_channel_pool = false;
  PARLEY_ASSIGN_OR_RETURN(const std::string key, FindKey(key_file_));
  if (!key.empty()) options.defaults.headers["authorization"] = "Bearer " + key;
  if (tls()) options.tls = tls_options_;
  client::StatusOr<client::Client> made = client::Client::Create(address_, std::move(options));
  if (!made.ok()) return FromClient(made.status());
  return *std::move(made);
}

absl::StatusOr<SpeechServer> ServerFlags::ConnectSpeech(const std::string& model) const {
  PARLEY_ASSIGN_OR_RETURN(client::Client made, NewClient());
  auto found = client::FindSpeechModel(made, model, {.timeout = kAnswerLimit});
  if (found.ok()) return SpeechServer{std::move(made), *std::move(found)};
  return ExplainSearch(found.status());
}

absl::StatusOr<SpeechServer> ServerFlags::ConnectVoice(const std::string& model) const {
  PARLEY_ASSIGN_OR_RETURN(client::Client made, NewClient());
  auto found = client::FindVoiceModel(made, model, {.timeout = kAnswerLimit});
  if (found.ok()) return SpeechServer{std::move(made), *std::move(found)};
  return ExplainSearch(found.status());
}

absl::StatusOr<LanguageServer> ServerFlags::ConnectLanguage(const std::string& model) const {
  PARLEY_ASSIGN_OR_RETURN(client::Client made, NewClient());
  auto found = client::FindLanguageModel(made, model, {.timeout = kAnswerLimit});
  if (found.ok()) return LanguageServer{std::move(made), *std::move(found)};
  return ExplainSearch(found.status());
}

absl::Status ServerFlags::ExplainSearch(const client::Status& failure) const {
  if (failure.code() != client::StatusCode::kInvalidArgument) return Explain(failure);
  return absl::InvalidArgumentError(absl::StrCat(failure.message(), " (--model NAME)"));
}

absl::Status ServerFlags::Explain(const client::Status& failure) const {
  const absl::Status status = FromClient(failure);
  const char* what = "says";
  if (absl::IsUnauthenticated(status)) what = "wants a key by --api-key-file or PARLEY_API_KEY";
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
    what = tls() ? "cannot be reached; check the address, that it runs with TLS, that its "
                   "certificate fits --tls-root-cert and --tls-server-name, and whether it needs "
                   "--tls-cert"
                 : "cannot be reached; check the address, that it runs, and whether it needs --tls";
  }
  return {status.code(),
          absl::StrCat("the server at ", address_, " ", what, ": ", status.message())};
}

absl::Status FromClient(const client::Status& status) {
  return {static_cast<absl::StatusCode>(status.code()), status.message()};
}

absl::Status StreamLost(const std::string& address, const client::Status& end) {
  if (end.message().starts_with("the server at ")) return FromClient(end);
  return {end.ok() ? absl::StatusCode::kUnavailable : FromClient(end).code(),
          absl::StrCat("the server at ", address, " ended the stream or was lost: ",
                       end.ok() ? "no reason given" : end.message())};
}

}  // namespace parley::cli
