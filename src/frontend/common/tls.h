#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace parley::frontend {

// The names of PEM files.
struct TlsOptions {
  bool enabled = false;
  bool mutual = false;  // clients must show a certificate that `root_certificates` vouch for
  std::string certificate_chain;
  std::string private_key;
  std::string root_certificates;

  bool on() const { return enabled || mutual; }
};

// The contents of those files. `root_certificates` is empty unless TLS is mutual.
struct TlsKeys {
  std::string certificate_chain;
  std::string private_key;
  std::string root_certificates;
};

// Checks that the files hold what they should, and that the key is the certificate's.
absl::StatusOr<TlsKeys> ReadTlsKeys(const TlsOptions& options);

}  // namespace parley::frontend
