// The headers that tie the calls of a sequence together: to one replica, and to one client.
#pragma once

#include <string>

#include "core.h"

namespace parley::client::internal {

bool InSequence(const InferRequest& request);

// "ID@MODEL", in the characters and the length that any header can have.
std::string AffinityOf(const SequenceId& id, const std::string& model);

// `token` is that of the client that began the sequence, and `start` lets the proxy choose afresh.
// A header that the caller set is kept.
CallOptions WithAffinity(const Core& core, CallOptions options, const std::string& token,
                         std::string affinity, bool start);
// For a unary call, if its request is part of a sequence.
CallOptions WithAffinity(const Core& core, const CallOptions& options, const InferRequest& request);

}  // namespace parley::client::internal
