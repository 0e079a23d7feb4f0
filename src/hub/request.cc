#include "hub/request.h"

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "hub/trust_store.h"

namespace parley::hub {
namespace {

constexpr long kConnectSeconds = 30;
constexpr long kStallSeconds = 60;

constexpr long kHttpProxyLogin = 407;
constexpr long kHttpTooMany = 429;

constexpr auto kTransientStatuses = std::to_array<long>({408, kHttpTooMany, 500, 502, 503, 504});
constexpr std::array kTransientCodes{CURLE_COULDNT_RESOLVE_PROXY,
                                     CURLE_COULDNT_RESOLVE_HOST,
                                     CURLE_COULDNT_CONNECT,
                                     CURLE_OPERATION_TIMEDOUT,
                                     CURLE_SSL_CONNECT_ERROR,
                                     CURLE_SEND_ERROR,
                                     CURLE_RECV_ERROR,
                                     CURLE_GOT_NOTHING,
                                     CURLE_PARTIAL_FILE,
                                     CURLE_HTTP2,
                                     CURLE_HTTP2_STREAM};

// When the used-up quotas of a RateLimit header, such as `"api";r=0;t=55`, are all renewed.
std::optional<uint32_t> SecondsToRenewal(std::string_view header) {
  std::optional<uint32_t> latest;
  for (const std::string_view quota : absl::StrSplit(header, ',')) {
    bool used_up = false;
    std::optional<uint32_t> renewal;
    for (std::string_view field : absl::StrSplit(quota, ';')) {
      field = absl::StripAsciiWhitespace(field);
      used_up |= field == "r=0";
      if (uint32_t t = 0; absl::ConsumePrefix(&field, "t=") && absl::SimpleAtoi(field, &t))
        renewal = t;
    }
    if (used_up) latest = std::max(latest, renewal);
  }
  return latest;
}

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
  UseTrustStore(curl_.get());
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
  code_ = curl_ ? curl_easy_perform(curl_.get()) : CURLE_FAILED_INIT;
  if (error_[0] == '\0')
    std::snprintf(error_.data(), error_.size(), "%s", curl_easy_strerror(code_));
  return code_;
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

std::optional<std::chrono::seconds> Request::RetryAfter() const {
  using std::chrono::seconds;
  if (const auto renewal = SecondsToRenewal(Header("RateLimit"));
      renewal && HttpStatus() == kHttpTooMany) {
    return seconds(*renewal) + seconds(1);  // the header rounds down
  }
  const std::string asked = Header("Retry-After");
  if (uint32_t count = 0; absl::SimpleAtoi(asked, &count)) return seconds(count);
  const time_t then = curl_getdate(asked.c_str(), nullptr);
  if (then < 0) return std::nullopt;
  // By the server's clock, since this machine's may be off.
  const time_t sent = curl_getdate(Header("Date").c_str(), nullptr);
  return seconds(std::max<time_t>(0, then - (sent < 0 ? std::time(nullptr) : sent)));
}

Failure Request::Explain(std::string_view what, std::string_view remedy) const {
  long tunnel = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_HTTP_CONNECTCODE, &tunnel);
  const bool proxy_refused = tunnel >= 300;
  const bool answered = proxy_refused || code_ == CURLE_OK || code_ == CURLE_HTTP_RETURNED_ERROR;
  const long status = proxy_refused ? tunnel : answered ? HttpStatus() : 0;
  std::string cause = absl::StrCat(
      what, ": ",
      answered ? absl::StrCat(proxy_refused ? "the proxy" : "the server", " answers HTTP ", status)
               : error_.data());
  std::string advice(remedy);
  if (code_ == CURLE_PEER_FAILED_VERIFICATION) {
    advice = TrustRemedy();
  } else if (status == kHttpProxyLogin) {
    advice = "set https_proxy to http://USER:PASSWORD@HOST:PORT, with a login that the proxy takes";
  } else if (proxy_refused || code_ == CURLE_COULDNT_RESOLVE_PROXY) {
    advice = "check https_proxy, and that the proxy allows this host and those it redirects to";
  }
  Failure failure{.status = absl::UnavailableError(absl::StrCat(cause, "; ", advice))};
  if (answered ? std::ranges::count(kTransientStatuses, status) > 0
               : std::ranges::count(kTransientCodes, code_) > 0) {
    failure.transient_cause = std::move(cause);
    if (answered) failure.retry_after = RetryAfter();
  }
  return failure;
}

}  // namespace parley::hub
