// What a call tells of its client. Private to this folder.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "serving/sequence_key.h"

namespace parley::frontend {

// Empty if the call has no such header.
std::string_view Header(const grpc::GenericServerContext& context, const char* name);

// `stream` is 0 for a unary call.
absl::StatusOr<serving::ClientId> ClientOf(grpc::GenericServerContext& context, uint64_t stream);

}  // namespace parley::frontend
