// Settings of a client and of its calls.
#pragma once

#include <chrono>
#include <climits>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "parley/client/status.h"

namespace grpc {
class ChannelArguments;
}

namespace parley::client {

// Names are sent in lower case. Values are printable ASCII, unless the name ends in "-bin".
using Headers = std::map<std::string, std::string>;

// Of requests. The numbers are those of grpc_compression_algorithm.
enum class Compression { kNone = 0, kDeflate = 1, kGzip = 2 };

// What is left unset comes from ClientOptions::defaults.
struct CallOptions {
  // For the whole call or stream; 0 is unset. If unset in both places, there is no limit.
  std::chrono::microseconds timeout{0};
  Headers headers;
  std::optional<Compression> compression;
  // Waits for a server that cannot be reached, rather than failing with UNAVAILABLE.
  std::optional<bool> wait_for_ready;
};

// Each of the three is PEM text, given in a file or in place.
struct TlsOptions {
  // If neither is set, the system's.
  std::string root_certificates_file;
  std::string root_certificates;
  // These two are for mutual TLS.
  std::string private_key_file;
  std::string private_key;
  std::string certificate_chain_file;
  std::string certificate_chain;
  // The name that the server's certificate must have, if it is not the address's host.
  std::string server_name;
};

// HTTP/2 pings. By default, servers drop a client that pings more than once in five minutes.
struct KeepAliveOptions {
  std::chrono::milliseconds time{INT_MAX};
  std::chrono::milliseconds timeout{20000};
  bool permit_without_calls = false;
  int max_pings_without_data = 2;
};

// Notices a frozen or unplugged server, which closes no socket. While anything is pending, the
// client calls ServerLive; if that gets no answer, everything pending ends with UNAVAILABLE.
struct LivenessOptions {
  std::chrono::milliseconds interval{5000};
  std::chrono::milliseconds timeout{10000};
};

struct ClientOptions {
  CallOptions defaults;
  std::optional<TlsOptions> tls;
  std::optional<KeepAliveOptions> keepalive;
  std::optional<LivenessOptions> liveness;

  // gRPC's channel arguments, in either form. They win over the client's own, and the second form
  // wins over the first.
  std::map<std::string, std::variant<int, std::string>> channel_arguments;
  std::shared_ptr<const grpc::ChannelArguments> grpc_channel_arguments;

  // Clients with the same address, credentials and arguments share a channel, which is one
  // connection. If false, this client has one of its own.
  bool use_channel_pool = true;
  // How many clients share one. If unset, TRITON_CLIENT_GRPC_CHANNEL_MAX_SHARE_COUNT, or else 6.
  std::optional<int> channel_share_count;

  // Asynchronous requests beyond this many fail with RESOURCE_EXHAUSTED.
  size_t max_pending_requests = 65536;
  // Runs the callbacks of asynchronous calls one at a time. Those of a stream always are.
  bool serial_callbacks = false;
  // Told when a callback throws. By default, a line goes to standard error.
  std::function<void(const Status&)> on_callback_error;
};

}  // namespace parley::client
