#include "cli/common/server_flags.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/common/api_keys.h"

namespace parley::cli {
namespace {

constexpr std::chrono::seconds kResponseTimeout{10};
constexpr const char* kKeyVariable = "PARLEY_API_KEY";

absl::Status CheckAddress(std::string_view address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == 0 || colon == std::string_view::npos || address.find('/') < colon ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port == 0 || port > kMaxPort) {
    return Invalid("the server's address is \"", address,
                   "\", but must be HOST:PORT, as in 127.0.0.1:8001");
  }
  return absl::OkStatus();
}

// The API key to send, or an empty string for none.
absl::StatusOr<std::string> FindKey(const std::string& file) {
  if (file.empty()) {
    const char* key = std::getenv(kKeyVariable);
    return key != nullptr ? key : "";
  }
  PARLEY_ASSIGN_OR_RETURN(const auto lines, frontend::ReadKeyLines(file));
  if (!lines.empty()) return lines.front().key;
  return Invalid(file, " has no key; write it on a line");
}

}  // namespace

FlagGroup ServerFlags::AccessGroup() {
  return {"Access to the server",
          {{"--api-key-file FILE", &key_file_, "Send the first key in this file",
            absl::StrCat("the key in $", kKeyVariable)},
           {"--tls", &tls_,
            "Connect over TLS and check the server's certificate. Each --tls- flag implies this"},
           {"--tls-root-cert FILE", &tls_options_.root_certificates_file,
            "The PEM certificates to trust", "the system's"},
           {"--tls-cert FILE", &tls_options_.certificate_chain_file,
            "This client's PEM certificate, for a server that asks for one"},
           {"--tls-key FILE", &tls_options_.private_key_file, "The PEM private key of --tls-cert"},
           {"--tls-server-name NAME", &tls_options_.server_name,
            "The name that the server's certificate must have", "the host in --server"}}};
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

template <typename Server, typename FindModel>
absl::StatusOr<Server> ServerFlags::Connect(const std::string& model, FindModel find_model) const {
  PARLEY_RETURN_IF_ERROR(CheckAddress(address_));
  client::ClientOptions options;
  options.liveness = client::LivenessOptions{.timeout = kResponseTimeout};
  options.channel_arguments["grpc.enable_retries"] = 0;  // else gRPC buffers all that it has sent
  options.use_channel_pool = false;
  PARLEY_ASSIGN_OR_RETURN(const std::string key, FindKey(key_file_));
  if (!key.empty()) options.defaults.headers["authorization"] = "Bearer " + key;
  if (tls()) options.tls = tls_options_;
  client::StatusOr<client::Client> created = client::Client::Create(address_, std::move(options));
  if (!created.ok()) return FromClient(created.status());
  auto found = find_model(*created, model, {.timeout = kResponseTimeout});
  if (!found.ok()) return Explain(found.status());
  return Server{*std::move(created), *std::move(found)};
}

absl::StatusOr<SpeechServer> ServerFlags::ConnectSpeech(const std::string& model) const {
  return Connect<SpeechServer>(model, client::FindSpeechModel);
}

absl::StatusOr<SpeechServer> ServerFlags::ConnectVoice(const std::string& model) const {
  return Connect<SpeechServer>(model, client::FindVoiceModel);
}

absl::StatusOr<LanguageServer> ServerFlags::ConnectLanguage(const std::string& model) const {
  return Connect<LanguageServer>(model, client::FindLanguageModel);
}

absl::Status ServerFlags::Explain(const client::Status& failure) const {
  if (failure.code() == client::StatusCode::kInvalidArgument) {
    return Invalid(failure.message(), " (--model NAME)");
  }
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
