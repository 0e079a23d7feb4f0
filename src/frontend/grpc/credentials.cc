#include "frontend/grpc/credentials.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <string>

#include "base/status_macros.h"
#include "base/text_lines.h"
#include "serving/errors.h"

namespace parley::frontend {
namespace {

using serving::Invalid;

constexpr size_t kMaxPemBytes = 4 << 20;

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// Null if the text holds none, or one that needs a password.
template <typename Object, typename Read>
Owned<Object> ParsePem(const std::string& text, Read read, void (*release)(Object*)) {
  const Owned<BIO> source(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  return {read(source.get(), nullptr, no_password, nullptr), release};
}

absl::StatusOr<Owned<X509>> ReadCertificate(const std::string& file, std::string& text) {
  PARLEY_ASSIGN_OR_RETURN(text, ReadTextFile(file, kMaxPemBytes));
  Owned<X509> certificate = ParsePem(text, PEM_read_bio_X509, X509_free);
  if (certificate == nullptr) return Invalid(file, " holds no certificate in PEM format");
  return certificate;
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeCredentials(
    const TlsOptions& options) {
  if (!options.enabled && !options.mutual) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(
      options.mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                     : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  auto& pair = tls.pem_key_cert_pairs.emplace_back();
  PARLEY_ASSIGN_OR_RETURN(const auto certificate,
                          ReadCertificate(options.certificate_chain, pair.cert_chain));
  PARLEY_ASSIGN_OR_RETURN(pair.private_key, ReadTextFile(options.private_key, kMaxPemBytes));
  const auto key = ParsePem(pair.private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (key == nullptr) {
    return Invalid(options.private_key, " holds no private key in PEM format without a password");
  }
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid(options.private_key, " is not the key of the first certificate in ",
                   options.certificate_chain);
  }
  if (options.mutual) {
    PARLEY_RETURN_IF_ERROR(ReadCertificate(options.root_certificates, tls.pem_root_certs).status());
  }
  return grpc::SslServerCredentials(tls);
}

}  // namespace parley::frontend
