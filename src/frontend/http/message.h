// HTTP's messages as plain values.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace parley::frontend {

using Fields = std::vector<std::pair<std::string, std::string>>;

// A request without its body. Each look-up gives the first value, or an empty one.
struct HttpRequest {
  std::string_view Header(std::string_view lower_case_name) const;
  std::string_view Query(std::string_view name) const;
  // The segment that stood for {name} in the route's pattern.
  std::string_view Capture(std::string_view name) const;
  // The method and the decoded path, without the query.
  std::string Summary() const;

  std::string method;
  std::string path;  // as it was sent
  Fields query;      // decoded
  Fields headers;    // with names in lower case
  Fields captures;   // decoded
  // Unset for a chunked body.
  std::optional<uint64_t> content_length;
  uint64_t connection = 0;  // see serving::ClientId::NewNumber
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  Fields headers;
  std::string body;
};

inline constexpr const char* kEventStream = "text/event-stream; charset=utf-8";

int HttpStatusOf(const absl::Status& status);

// Sets the path and the query.
absl::Status ReadTarget(std::string_view target, HttpRequest& request);

// The status line and the headers, with the empty line. No value can break out of its header.
std::string ResponseHead(const HttpResponse& response);

// A malformed escape stays as it is.
std::string PercentDecode(std::string_view text);

}  // namespace parley::frontend
