// The headers by which a proxy keeps the calls of a sequence on one replica.
#pragma once

#include <string>

#include "core.h"

namespace parley::client::internal {

bool InSequence(const InferRequest& request);

// "ID@MODEL", in the characters and the length that any header can have.
std::string AffinityOf(const SequenceId& id, const std::string& model);

// `start` lets the proxy choose afresh. A header that the caller set is kept.
CallOptions WithAffinity(const Core& core, CallOptions options, std::string affinity, bool start);
// For a unary call, if its request is part of a sequence.
CallOptions WithAffinity(const Core& core, const CallOptions& options, const InferRequest& request);

}  // namespace parley::client::internal
