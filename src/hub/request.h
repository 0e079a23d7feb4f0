// One HTTP or HTTPS request on libcurl.
#pragma once

#include <curl/curl.h>

#include <array>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "hub/retries.h"

namespace parley::hub {

// The address without a user name and password, for messages.
std::string Printable(std::string url);

class Request {
 public:
  static constexpr long kMaxRedirects = 10;

  // It follows redirects, but not from HTTPS to HTTP. A `token` that is not empty goes only to the
  // scheme, host and port of `url`.
  Request(const std::string& url, const std::string& token);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }
  void AddHeader(const std::string& line);

  // `on_body` gets the response piece by piece, and returns false to stop the transfer.
  using BodySink = absl::FunctionRef<bool(std::string_view)>;
  CURLcode Perform(BodySink on_body);

  // These describe the latest response.
  long HttpStatus() const;
  std::string Header(const char* name) const;
  curl_off_t ContentLength() const;  // or -1
  std::string RedirectUrl() const;

  // Why the latest request, which was to `what`, did not give what was wanted. `remedy` is for a
  // fault of the network or the server.
  Failure Explain(std::string_view what, std::string_view remedy) const;

 private:
  struct Closer {
    void operator()(curl_slist* list) const { curl_slist_free_all(list); }
    void operator()(CURL* curl) const { curl_easy_cleanup(curl); }
  };

  std::optional<std::chrono::seconds> RetryAfter() const;

  CURLcode code_ = CURLE_OK;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, Closer> headers_;
  std::unique_ptr<CURL, Closer> curl_{curl_easy_init()};
};

}  // namespace parley::hub
