// The certificate authorities that downloads trust. libcurl by itself knows only the bundle that it
// was built with, which never has a company's own.
#pragma once

#include <curl/curl.h>

#include <string>

namespace parley::hub {

// Trusts SSL_CERT_FILE, or else the system's bundle and libcurl's; and also SSL_CERT_DIR,
// CURL_CA_BUNDLE and REQUESTS_CA_BUNDLE. They are read once, for the first TLS connection.
void UseTrustStore(CURL* curl);

// What to do about a certificate that cannot be verified.
std::string TrustRemedy();

}  // namespace parley::hub
