#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/http/message.h"

namespace parley::frontend {

// Which web pages may use the server: its own, and those that the operator names. Thread-safe.
class Origins {
 public:
  // Each of `allowed` is such as https://example.com:8443, or * for all. `host` is the name or
  // address that the server listens on.
  static absl::StatusOr<Origins> Make(const std::vector<std::string>& allowed,
                                      const std::string& host, bool loopback, bool tls);

  // The CORS headers for the response, or PERMISSION_DENIED.
  absl::StatusOr<Fields> Check(const HttpRequest& request) const;

  // The response, if the request is a CORS preflight.
  static std::optional<HttpResponse> AnswerPreflight(const HttpRequest& request);

 private:
  bool IsOwnName(std::string_view authority) const;

  std::set<std::string, std::less<>> allowed_;
  std::set<std::string, std::less<>> names_;  // of hosts that are known to be this server
  bool loopback_ = false;
  bool tls_ = false;
};

}  // namespace parley::frontend
