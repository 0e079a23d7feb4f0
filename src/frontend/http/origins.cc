#include "frontend/http/origins.h"

#include <unistd.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/quote.h"

namespace parley::frontend {
namespace {

// What follows the scheme; empty if there is no scheme.
std::string_view AuthorityOf(std::string_view origin) {
  const size_t at = origin.find("://");
  return at == std::string_view::npos ? std::string_view() : origin.substr(at + 3);
}

std::string_view WithoutPort(std::string_view authority) {
  return authority.substr(0,
                          authority.starts_with('[') ? authority.find(']') : authority.find(':'));
}

// The origin as browsers write it.
std::string Normalized(std::string_view origin) {
  const std::string lower = absl::AsciiStrToLower(absl::StripSuffix(origin, "/"));
  return std::string(absl::StripSuffix(lower, lower.starts_with("https:") ? ":443" : ":80"));
}

absl::Status Refuse(std::string_view origin) {
  return absl::PermissionDeniedError(
      absl::StrCat("a web page from ", Quote(origin),
                   " may not use this server; start it with --allow-origin for that origin"));
}

}  // namespace

absl::StatusOr<Origins> Origins::Make(const std::vector<std::string>& allowed,
                                      const std::string& host, bool loopback, bool tls) {
  Origins origins;
  origins.loopback_ = loopback;
  origins.tls_ = tls;
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  const std::string name = absl::AsciiStrToLower(machine.data());
  origins.names_ = {"localhost", absl::AsciiStrToLower(host), name, name + ".local"};
  for (const std::string& each : allowed) {
    const std::string origin = Normalized(each);
    const std::string_view authority = AuthorityOf(origin);
    if (origin != "*" && origin != "null" &&
        (authority.empty() || authority.find_first_of("/*, ") != std::string_view::npos)) {
      return Invalid("--allow-origin is ", Quote(each),
                     ", but must be one origin such as https://example.com:8443, or *");
    }
    if (!authority.empty()) origins.names_.emplace(WithoutPort(authority));
    origins.allowed_.insert(origin);
  }
  return origins;
}

// A stranger's name can be made to point here (DNS rebinding), and its page then looks like ours.
// With TLS that fails, since this server has no certificate for the name.
bool Origins::IsOwnName(std::string_view authority) const {
  const std::string_view host = WithoutPort(authority);
  const bool is_address =
      host.starts_with('[') || host.find_first_not_of("0123456789.") == std::string_view::npos;
  return tls_ || is_address || host.ends_with(".localhost") || names_.contains(host) ||
         allowed_.contains("*");
}

absl::StatusOr<Fields> Origins::Check(const HttpRequest& request) const {
  const std::string_view sent = request.Header("origin");
  const std::string host = absl::AsciiStrToLower(request.Header("host"));
  // PowerShell also calls itself Mozilla, but names no languages.
  const bool from_browser = request.Header("user-agent").starts_with("Mozilla/") &&
                            !request.Header("accept-language").empty();
  if (sent.empty()) {
    if (from_browser && !IsOwnName(host)) return Refuse(absl::StrCat("http://", host));
    // An image or a script of another site's page, which names no origin. A link is fine.
    const bool embedded = request.Header("sec-fetch-site").ends_with("-site") &&
                          request.Header("sec-fetch-mode") != "navigate";
    if (embedded) return Refuse("another site");
    return Fields();
  }
  const std::string origin = Normalized(sent);
  if (allowed_.contains(origin) || allowed_.contains("*")) {
    return Fields{{"Access-Control-Allow-Origin", std::string(sent)},
                  {"Access-Control-Expose-Headers", "*"},
                  {"Vary", "Origin"}};
  }
  const std::string_view scheme = std::string_view(origin).substr(0, origin.find(':'));
  if (origin != Normalized(absl::StrCat(scheme, "://", host))) return Refuse(sent);
  // Some WebSocket libraries name their server as the origin, and a page cannot pose as one.
  const bool from_program = !loopback_ && !from_browser && !request.Header("upgrade").empty();
  if (from_program || IsOwnName(host)) return Fields();
  return Refuse(sent);
}

std::optional<HttpResponse> Origins::AnswerPreflight(const HttpRequest& request) {
  if (request.method != "OPTIONS" || request.Header("access-control-request-method").empty()) {
    return std::nullopt;
  }
  return HttpResponse{.status = 204,
                      .content_type = "",
                      .headers = {{"Access-Control-Allow-Methods", "GET, POST, DELETE"},
                                  {"Access-Control-Allow-Headers",
                                   std::string(request.Header("access-control-request-headers"))},
                                  {"Access-Control-Allow-Private-Network", "true"},
                                  {"Access-Control-Max-Age", "600"}}};
}

}  // namespace parley::frontend
