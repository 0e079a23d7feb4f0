#include "frontend/common/tls.h"

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"

namespace parley::frontend {
namespace {

constexpr size_t kMaxPemBytes = 4 << 20;

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// The PEM text's first object of that type, or null if there is none or it needs a password.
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

absl::StatusOr<TlsKeys> ReadTlsKeys(const TlsOptions& options) {
  TlsKeys keys;
  PARLEY_ASSIGN_OR_RETURN(const auto certificate,
                          ReadCertificate(options.certificate_chain, keys.certificate_chain));
  PARLEY_ASSIGN_OR_RETURN(keys.private_key, ReadTextFile(options.private_key, kMaxPemBytes));
  const auto key = ParsePem(keys.private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (key == nullptr) {
    return Invalid(options.private_key, " holds no private key in PEM format without a password");
  }
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid(options.private_key, " is not the key of the first certificate in ",
                   options.certificate_chain);
  }
  if (options.mutual) {
    PARLEY_RETURN_IF_ERROR(
        ReadCertificate(options.root_certificates, keys.root_certificates).status());
  }
  return keys;
}

}  // namespace parley::frontend
