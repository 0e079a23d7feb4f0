// The ports and threads of every protocol but gRPC.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "frontend/common/site.h"
#include "frontend/common/tls.h"
#include "frontend/common/transport.h"

namespace parley::frontend {

struct NetworkOptions {
  int threads = 1;
  int max_connections = 10'000;  // over all ports
  // The time allowed for the TLS handshake, and for a pending write to make progress.
  Clock::Duration timeout = ConnectionLimits().timeout;
};

struct Port {
  std::string host;
  int number = 0;    // 0 picks a free one
  std::string flag;  // that sets the number, for errors
  TlsOptions tls;
};

// The listening ports and their I/O threads. Not thread-safe.
class Network {
 public:
  static std::unique_ptr<Network> Start(const NetworkOptions& options);

  // Destroying the network is Stop with no grace.
  virtual ~Network() = default;

  // Gives an address such as "127.0.0.1:8000". What the protocol refers to must outlive this.
  virtual absl::StatusOr<std::string> Listen(const Port& port, Protocol protocol) = 0;

  // Closes the ports, tells the connections to end, and cuts off those that outlast `grace`.
  virtual void Stop(std::chrono::milliseconds grace) = 0;
};

// Whether only this machine can reach the host, a name or an address.
bool IsLoopback(const std::string& host);

}  // namespace parley::frontend
