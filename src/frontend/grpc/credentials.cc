#include "frontend/grpc/credentials.h"

#include "base/status_macros.h"

namespace parley::frontend {

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const TlsOptions& options) {
  if (!options.on()) return grpc::InsecureServerCredentials();
  PARLEY_ASSIGN_OR_RETURN(const TlsKeys keys, ReadTlsKeys(options));
  grpc::SslServerCredentialsOptions tls(
      options.mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                     : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  tls.pem_key_cert_pairs.push_back({keys.private_key, keys.certificate_chain});
  tls.pem_root_certs = keys.root_certificates;
  return grpc::SslServerCredentials(tls);
}

}  // namespace parley::frontend
