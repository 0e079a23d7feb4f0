#include "hub/trust_store.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "hub/cache_files.h"
#include "hub/environment.h"

namespace parley::hub {
namespace {

constexpr std::array kSystemBundles{
    "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Alpine, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, Red Hat, Amazon Linux
    "/etc/pki/tls/certs/ca-bundle.crt",                   // their older releases
    "/etc/ssl/ca-bundle.pem",                             // SUSE
    "/etc/ssl/cert.pem"};

struct TrustStore {
  TrustStore() {
    // As libcurl does, so that a proxy's intermediate authority suffices without its root.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    if (Variable("SSL_CERT_FILE").empty()) {
      const auto* system = std::ranges::find_if(kSystemBundles, IsFile);
      if (system != kSystemBundles.end()) X509_STORE_load_file(store, *system);
      const char* own = curl_version_info(CURLVERSION_NOW)->cainfo;
      if (own != nullptr) X509_STORE_load_file(store, own);
    }
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const std::string path = Variable(name); !path.empty()) Add(name, path);
    }
    for (const std::string_view path :
         absl::StrSplit(Variable("SSL_CERT_DIR"), ':', absl::SkipEmpty())) {
      Add("SSL_CERT_DIR", std::string(path));
    }
    ERR_clear_error();
  }

  // A bad path matters only if no other authority will do, so it is reported only then.
  void Add(const char* variable, const std::string& path) {
    if (IsFolder(path)) {
      X509_STORE_load_path(store, path.c_str());
      absl::StrAppend(&notes, "; a certificate in ", path, " counts only after `openssl rehash`");
    } else if (X509_STORE_load_file(store, path.c_str()) != 1) {
      absl::StrAppend(&notes, "; ", variable, " names ", path, ", which is no readable PEM file");
    }
  }

  X509_STORE* store = X509_STORE_new();
  std::string notes;
};

const TrustStore& Shared() {
  static const auto* const trust = new TrustStore;
  return *trust;
}

}  // namespace

void UseTrustStore(CURL* curl) {
  for (const CURLoption own :
       {CURLOPT_CAINFO, CURLOPT_CAPATH, CURLOPT_PROXY_CAINFO, CURLOPT_PROXY_CAPATH}) {
    curl_easy_setopt(curl, own, static_cast<const char*>(nullptr));
  }
  const curl_ssl_ctx_callback trust = [](CURL*, void* context, void*) {
    const bool set =
        SSL_CTX_set1_verify_cert_store(static_cast<SSL_CTX*>(context), Shared().store) == 1;
    return set ? CURLE_OK : CURLE_OUT_OF_MEMORY;
  };
  curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, trust);
}

std::string TrustRemedy() {
  return absl::StrCat("if a proxy inspects TLS, ",
                      Variable("SSL_CERT_FILE").empty()
                          ? "add its authority's certificate to the system's store, or set "
                            "SSL_CERT_FILE to a PEM file that has it"
                          : "add its authority's certificate to SSL_CERT_FILE, or unset that "
                            "variable to use the system's store",
                      Shared().notes);
}

}  // namespace parley::hub
