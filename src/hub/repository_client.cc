#include "hub/repository_client.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "hub/cache_files.h"
#include "hub/checksums.h"
#include "hub/download.h"
#include "hub/request.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxListingBytes = size_t{16} << 20;
constexpr uint64_t kMaxFileBytes = uint64_t{256} << 30;
constexpr long kShortTimeoutSeconds = 10;
constexpr long kTimeoutSeconds = 120;
// Smaller files arrive too soon for a progress bar.
constexpr uint64_t kShownBytes = 1'000'000;

// The scheme, host and port, and a slash.
std::string Origin(const std::string& url) {
  return url.substr(0, url.find('/', url.find("://") + 3)) + "/";
}

// To a request with a valid token, the hub answers that a repository is missing with 404, or with
// an error code.
bool RefusesToken(const Request& request) {
  const std::string message = request.Header("X-Error-Message");
  return request.HttpStatus() == 401 && (request.Header("X-Error-Code").empty() ||
                                         absl::StrContainsIgnoreCase(message, "credentials") ||
                                         absl::StrContainsIgnoreCase(message, "expired"));
}

}  // namespace

std::string RepositoryClient::TokenAdvice() const {
  if (hub_.token_disabled) return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, so that HF_TOKEN is sent";
  if (hub_.token.empty()) return "set HF_TOKEN to a token that may read it";
  return absl::StrCat("check that the token in ", hub_.token_source, " is valid and may read it");
}

Failure RepositoryClient::Explain(const Request& request) const {
  const std::string endpoint = Printable(hub_.endpoint);
  const std::string kind = request.Header("X-Error-Code");
  const long status = request.HttpStatus();
  if (!hub_.token.empty() && RefusesToken(request)) {
    return {absl::UnauthenticatedError(
        absl::StrCat(endpoint, " refuses the token in ", hub_.token_source,
                     ", which is invalid or has expired; replace it, or for a public model set "
                     "HF_HUB_DISABLE_IMPLICIT_TOKEN=1"))};
  }
  if (kind == "GatedRepo") {
    return {absl::PermissionDeniedError(absl::StrCat("it is gated; accept its terms at ", endpoint,
                                                     "/", id_, ", and ", TokenAdvice()))};
  }
  if (kind == "RevisionNotFound") {
    return {absl::NotFoundError("it has no such branch, tag or commit; check what follows the @")};
  }
  // The hub does not tell a private repository from a missing one.
  if (status == 401 || status == 404) {
    return {absl::NotFoundError(absl::StrCat("it is neither a folder nor found at ", endpoint,
                                             "; check the spelling, or if it is private, ",
                                             TokenAdvice()))};
  }
  if (status == 403) {
    return {absl::PermissionDeniedError(
        absl::StrCat(endpoint, " or a proxy before it refuses access; ", TokenAdvice()))};
  }
  return request.Explain(endpoint,
                         status == 429 && hub_.token.empty() && !hub_.token_disabled
                             ? "set HF_TOKEN, so that the limit is your own and not your address's"
                             : "check the network, or set HF_ENDPOINT to a mirror");
}

absl::StatusOr<Listing> RepositoryClient::List(std::string_view revision, bool has_fallback) const {
  PARLEY_ASSIGN_OR_RETURN(const int limit, Retries::Configured());
  std::string body;
  for (Retries retries(has_fallback ? 0 : limit, observer_);; body.clear()) {
    Request request(absl::StrCat(hub_.endpoint, "/api/models/", id_, "/revision/",
                                 absl::StrReplaceAll(revision, {{"/", "%2F"}})),
                    hub_.token);
    request.Set(CURLOPT_TIMEOUT, has_fallback ? kShortTimeoutSeconds : kTimeoutSeconds);
    const bool answered = request.Perform([&](std::string_view bytes) {
      return body.append(bytes).size() <= kMaxListingBytes;
    }) == CURLE_OK;
    if (answered && request.HttpStatus() == 200) break;
    PARLEY_RETURN_IF_ERROR(retries.WaitAfter(Explain(request)));
  }
  std::optional<Listing> listing = ParseListing(body);
  if (!listing || (IsSha1(revision) && listing->commit != revision)) {
    return absl::UnavailableError(
        Printable(hub_.endpoint) +
        " does not answer as a hub does; check HF_ENDPOINT and the proxy");
  }
  return *std::move(listing);
}

absl::StatusOr<RemoteFile> RepositoryClient::Describe(std::string_view commit,
                                                      std::string_view name) const {
  RemoteFile file = {.name = std::string(name),
                     .url = absl::StrCat(hub_.endpoint, "/", id_, "/resolve/", commit, "/", name)};
  // Redirects are followed one by one, since the checksum of a large file comes with the one that
  // leads to its storage.
  std::string url = file.url;
  PARLEY_ASSIGN_OR_RETURN(const int limit, Retries::Configured());
  Retries retries(limit, observer_);
  for (int redirects = 0;;) {
    Request request(url, url.starts_with(Origin(hub_.endpoint)) ? hub_.token : "");
    request.Set(CURLOPT_NOBODY, 1L);
    request.Set(CURLOPT_FOLLOWLOCATION, 0L);
    request.Set(CURLOPT_TIMEOUT, kTimeoutSeconds);
    if (file.url.starts_with("https:")) request.Set(CURLOPT_PROTOCOLS_STR, "https");
    const bool answered = request.Perform([](std::string_view) { return true; }) == CURLE_OK;
    if (!answered || (request.HttpStatus() != 200 && request.RedirectUrl().empty()) ||
        redirects == Request::kMaxRedirects) {
      PARLEY_RETURN_IF_ERROR(retries.WaitAfter(Explain(request)));
      continue;
    }
    url = request.RedirectUrl();
    ++redirects;
    if (file.checksum.empty()) file.checksum = request.Header("X-Linked-Etag");
    const bool sized = absl::SimpleAtoi(request.Header("X-Linked-Size"), &file.size);
    if (!url.empty() && (file.checksum.empty() || !sized)) continue;
    if (file.checksum.empty()) file.checksum = request.Header("ETag");
    if (!sized) file.size = request.ContentLength();
    break;
  }
  absl::StrReplaceAll({{"W/", ""}, {"\"", ""}}, &file.checksum);
  if (!(IsSha1(file.checksum) || IsSha256(file.checksum)) || file.size > kMaxFileBytes) {
    return absl::UnavailableError(absl::StrCat(Printable(hub_.endpoint), " gives no checksum for ",
                                               name, ", or no size within ", kMaxFileBytes >> 30,
                                               " GiB; check HF_ENDPOINT and the proxy"));
  }
  return file;
}

absl::Status RepositoryClient::Fetch(const RemoteFile& file, const fs::path& part) const {
  const Source source = {
      .url = file.url,
      .max_bytes = file.size,
      .mirror_variable = "HF_ENDPOINT",
      .token = hub_.token,
      .checksummed = true,
      .explain_refusal = [&](const Request& request) { return Explain(request).status; }};
  Observer observer = observer_;
  if (file.size >= kShownBytes) {
    observer.on_step(
        absl::StrCat("downloading ", fs::path(file.name).filename().native(), " of ", id_));
  } else {
    observer.on_bytes = Observer().on_bytes;
  }
  const bool resuming = IsFile(part);
  PARLEY_RETURN_IF_ERROR(file.size == 0 ? WriteFileAtomically(part, std::string_view())
                                        : Download(source, part, observer));
  PARLEY_ASSIGN_OR_RETURN(const std::string checksum, FlushAndHash(part, file.checksum));
  if (checksum == file.checksum) return absl::OkStatus();
  fs::remove(part);
  if (resuming) return Fetch(file, part);  // what was kept may have been damaged
  return absl::DataLossError(
      absl::StrCat(file.name, " arrived with the wrong checksum; run the command again"));
}

}  // namespace parley::hub
