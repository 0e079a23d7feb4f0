#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/serve/serve_flags.h"
#include "frontend/common/site.h"
#include "frontend/grpc/server.h"
#include "frontend/http/network.h"

namespace parley::cli {

// The open ports of `parley serve`, each with its protocols. The flags and the service outlive it.
class ServedPorts {
 public:
  ServedPorts(const ServeFlags& flags, const serving::Service& service, frontend::ApiKeys keys);

  // Opens them all, and then logs their addresses.
  absl::Status Open();

  // Lets clients read what waits for them, and cuts off those that outlast `grace`.
  void Stop(std::chrono::milliseconds grace);

 private:
  absl::Status OpenOthers();
  void WarnIfOpenToAll(bool mutual_tls) const;
  void WarnOfUnknownLanguages() const;
  absl::Status Listen(std::string_view name, const frontend::Port& port,
                      frontend::Protocol protocol);

  const ServeFlags& flags_;
  const frontend::ApiKeys keys_;
  const std::shared_ptr<frontend::Refusals> refusals_;
  const std::string host_;
  const frontend::Site site_;
  std::vector<std::string> announcements_;
  std::unique_ptr<frontend::GrpcServer> grpc_;
  std::unique_ptr<frontend::Network> network_;
};

}  // namespace parley::cli
