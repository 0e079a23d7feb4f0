// Converts between the types of triton::client and those of parley::client.
#pragma once

#include <cstdint>
#include <vector>

#include "common.h"
#include "parley/client/options.h"
#include "parley/client/request.h"
#include "parley/client/result.h"

namespace parley::client::compat {

namespace tc = triton::client;

using Inputs = std::vector<tc::InferInput*>;
using Outputs = std::vector<const tc::InferRequestedOutput*>;

tc::Error ToError(const Status& status);

CallOptions ToCallOptions(const Headers& headers, uint64_t timeout_us,
                          Compression compression = Compression::kNone);

// The requests borrow the inputs' data.
StatusOr<InferRequest> ToRequest(const tc::InferOptions& options, const Inputs& inputs,
                                 const Outputs& outputs);
StatusOr<std::vector<InferRequest>> ToRequests(const std::vector<tc::InferOptions>& options,
                                               const std::vector<Inputs>& inputs,
                                               const std::vector<Outputs>& outputs);

std::unique_ptr<tc::InferResult> ToResult(const InferResult& result);

}  // namespace parley::client::compat
