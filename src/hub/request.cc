#include "hub/request.h"

#include <cstdio>
#include <cstdlib>

namespace parley::hub {
namespace {

constexpr long kConnectSeconds = 30;
constexpr long kStallSeconds = 60;

}  // namespace

std::string Printable(std::string url) {
  const size_t scheme_end = url.find("://");
  const size_t host = scheme_end == std::string::npos ? 0 : scheme_end + 3;
  const size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url;
}

Request::Request(const std::string& url, const std::string& token) {
  Set(CURLOPT_URL, url.c_str());
  Set(CURLOPT_PROTOCOLS_STR, "http,https");
  Set(CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
  Set(CURLOPT_FOLLOWLOCATION, 1L);
  Set(CURLOPT_MAXREDIRS, kMaxRedirects);
  Set(CURLOPT_NOSIGNAL, 1L);
  Set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  Set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  Set(CURLOPT_USERAGENT, "parley");
  Set(CURLOPT_ERRORBUFFER, error_.data());
  if (const char* bundle = std::getenv("SSL_CERT_FILE"); bundle != nullptr && *bundle != '\0') {
    Set(CURLOPT_CAINFO, bundle);
  }
  // libcurl drops this header when a redirect changes the scheme, host or port.
  if (!token.empty()) AddHeader("Authorization: Bearer " + token);
}

void Request::AddHeader(const std::string& line) {
  headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  Set(CURLOPT_HTTPHEADER, headers_.get());
}

CURLcode Request::Perform(BodySink on_body) {
  const curl_write_callback write = [](char* data, size_t /*one*/, size_t count, void* sink) {
    return (*static_cast<BodySink*>(sink))({data, count}) ? count : CURL_WRITEFUNC_ERROR;
  };
  Set(CURLOPT_WRITEFUNCTION, write);
  Set(CURLOPT_WRITEDATA, &on_body);
  const CURLcode code = curl_ ? curl_easy_perform(curl_.get()) : CURLE_FAILED_INIT;
  if (error_[0] == '\0')
    std::snprintf(error_.data(), error_.size(), "%s", curl_easy_strerror(code));
  return code;
}

long Request::HttpStatus() const {
  long status = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::string Request::Header(const char* name) const {
  curl_header* header = nullptr;
  const CURLHcode code = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &header);
  return code == CURLHE_OK ? header->value : "";
}

curl_off_t Request::ContentLength() const {
  curl_off_t length = -1;
  curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
  return length;
}

std::string Request::RedirectUrl() const {
  const char* url = nullptr;
  curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
  return url == nullptr ? "" : url;
}

}  // namespace parley::hub
