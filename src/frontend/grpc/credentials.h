#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "absl/status/statusor.h"
#include "frontend/grpc/server.h"

namespace parley::frontend {

// Reads and checks the files, so that a fault in one is named.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(const TlsOptions& options);

}  // namespace parley::frontend
