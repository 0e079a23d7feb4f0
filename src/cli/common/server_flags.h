#pragma once

#include <string>
#include <vector>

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

  // The new flags point into this object.
  void AddTo(std::vector<Flag>& flags, std::string server_help);

  bool has_address() const { return !address_.empty(); }

  // Refuses flags that do not go together.
  absl::Status CheckUse() const;

  // A client with a TCP connection of its own, whose calls end if the server falls silent for 15 s.
  absl::StatusOr<client::Client> NewClient() const;

  // NewClient, and asks for the model. An empty `model` means the only one of its kind.
  absl::StatusOr<SpeechServer> ConnectSpeech(const std::string& model) const;
  absl::StatusOr<SpeechServer> ConnectVoice(const std::string& model) const;
  absl::StatusOr<LanguageServer> ConnectLanguage(const std::string& model) const;

  // For the failure of a first call: names the server, and what to check.
  absl::Status Explain(const client::Status& failure) const;

 private:
  bool tls() const;
  absl::Status ExplainSearch(const client::Status& failure) const;

  std::string address_;
  std::string key_file_;
  bool tls_ = false;
  client::TlsOptions tls_options_;
};

absl::Status FromClient(const client::Status& status);

// For the end of a stream that should have gone on. Never OK.
absl::Status StreamLost(const std::string& address, const client::Status& end);

}  // namespace parley::cli
