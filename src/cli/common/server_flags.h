#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "cli/common/command.h"
#include "parley/client/client.h"
#include "parley/client/session.h"
#include "parley/client/speech.h"

namespace parley::cli {

// A client, and the model that it has found on its server.
struct SpeechServer {
  client::Client client;
  client::SpeechModel model;
};

struct LanguageServer {
  client::Client client;
  client::LanguageModel model;
};

// The flags of every command that talks to a server: its address, the API key and TLS.
class ServerFlags {
 public:
  explicit ServerFlags(std::string default_address = "") : address_(std::move(default_address)) {}

  // These point into this object.
  Flag AddressFlag(std::string help) { return {"--server HOST:PORT", &address_, std::move(help)}; }
  FlagGroup AccessGroup();

  bool has_address() const { return !address_.empty(); }
  // Refuses flags that do not go together.
  absl::Status CheckUse() const;

  // Each opens a TCP connection of its own, whose calls end if the server stops answering pings,
  // and looks up the model. An empty `model` means the only one of its kind.
  absl::StatusOr<SpeechServer> ConnectSpeech(const std::string& model) const;
  absl::StatusOr<SpeechServer> ConnectVoice(const std::string& model) const;
  absl::StatusOr<LanguageServer> ConnectLanguage(const std::string& model) const;

 private:
  bool tls() const;
  template <typename Server, typename FindModel>
  absl::StatusOr<Server> Connect(const std::string& model, FindModel find_model) const;
  // Adds the server's address, and what to check, to the failure of a model's lookup.
  absl::Status Explain(const client::Status& failure) const;

  std::string address_;
  std::string key_file_;
  bool tls_ = false;
  client::TlsOptions tls_options_;
};

absl::Status FromClient(const client::Status& status);

// The error for a stream that ended too early, even if it ended with OK.
absl::Status StreamLost(const std::string& address, const client::Status& end);

}  // namespace parley::cli
