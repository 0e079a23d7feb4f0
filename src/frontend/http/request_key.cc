#include "frontend/http/request_key.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "frontend/common/api_keys.h"

namespace parley::frontend {

std::string KeyOf(const HttpRequest& request) {
  std::string key = KeyInAuthorization(request.Header("authorization"));
  if (!key.empty() || request.Header("upgrade").empty()) return key;
  // Browsers and telephone systems cannot give a WebSocket headers.
  for (const auto& [name, value] : request.headers) {
    if (name != "sec-websocket-protocol") continue;
    for (std::string_view offer : absl::StrSplit(value, ',')) {
      offer = absl::StripAsciiWhitespace(offer);
      if (absl::ConsumePrefix(&offer, "openai-insecure-api-key.")) return std::string(offer);
      if (absl::ConsumePrefix(&offer, "parley-key.") && absl::WebSafeBase64Unescape(offer, &key)) {
        return key;
      }
    }
  }
  return std::string(request.Query("api_key"));
}

}  // namespace parley::frontend
