// Turns a client's address and options into a transport, from the pool or of its own.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "transport.h"

namespace parley::client::internal {

// `tls` has PEM text only, no files.
struct ChannelSpec {
  std::string address;
  std::optional<TlsOptions> tls;
  const ClientOptions& options;
};

// The client keeps its share of the channel for as long as it holds the result.
StatusOr<std::shared_ptr<Transport>> OpenChannel(std::string_view address,
                                                 const ClientOptions& options);
size_t PooledChannelCount();

// These two are in grpc_transport.cc.
std::shared_ptr<Transport> NewGrpcTransport(const ChannelSpec& spec);
// The pool's key for a channel: equal arguments give equal keys.
std::string DescribeArguments(const ChannelSpec& spec);

// Appends a part of a key so that no two lists of parts give the same key.
inline void AddToKey(std::string& key, std::string_view part) {
  key.append(std::to_string(part.size())).append(":").append(part);
}

}  // namespace parley::client::internal
