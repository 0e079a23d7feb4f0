#include "hub/repository_client.h"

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

// The scheme, host and port, and a slash.
std::string Origin(const std::string& url) {
  return url.substr(0, url.find('/', url.find("://") + 3)) + "/";
}

}  // namespace

absl::Status RepositoryClient::Explain(const Request& request, bool answered) const {
  const std::string endpoint = Printable(hub_.endpoint);
  const std::string kind = request.Header("X-Error-Code");
  const long status = answered ? request.HttpStatus() : 0;
  const char* token_advice = hub_.token.empty() ? "set HF_TOKEN to a token that may read it"
                                                : "check that your token (HF_TOKEN) may read it";
  if (kind == "GatedRepo") {
    return absl::PermissionDeniedError(absl::StrCat("it is gated; accept its terms at ", endpoint,
                                                    "/", id_, ", and ", token_advice));
  }
  if (kind == "RevisionNotFound") {
    return absl::NotFoundError("it has no such branch, tag or commit; check what follows the @");
  }
  // The hub does not tell a private repository from a missing one.
  if (status == 401 || status == 404) {
    return absl::NotFoundError(absl::StrCat("it is neither a folder nor found at ", endpoint,
                                            "; check the spelling, or if it is private, ",
                                            token_advice));
  }
  if (status == 403) {
    return absl::PermissionDeniedError(absl::StrCat(endpoint, " refuses access; ", token_advice));
  }
  return absl::UnavailableError(
      absl::StrCat(endpoint, ": ", answered ? absl::StrCat("HTTP ", status) : request.error(),
                   "; check the network, or set HF_ENDPOINT to a mirror"));
}

absl::StatusOr<Listing> RepositoryClient::List(std::string_view revision, bool has_fallback) const {
  Request request(absl::StrCat(hub_.endpoint, "/api/models/", id_, "/revision/",
                               absl::StrReplaceAll(revision, {{"/", "%2F"}})),
                  hub_.token);
  std::string body;
  request.Set(CURLOPT_TIMEOUT, has_fallback ? kShortTimeoutSeconds : kTimeoutSeconds);
  const bool answered = request.Perform([&](std::string_view bytes) {
    return body.append(bytes).size() <= kMaxListingBytes;
  }) == CURLE_OK;
  if (!answered || request.HttpStatus() != 200) return Explain(request, answered);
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
  for (int redirects = 0;; ++redirects) {
    Request request(url, url.starts_with(Origin(hub_.endpoint)) ? hub_.token : "");
    request.Set(CURLOPT_NOBODY, 1L);
    request.Set(CURLOPT_FOLLOWLOCATION, 0L);
    request.Set(CURLOPT_TIMEOUT, kTimeoutSeconds);
    if (file.url.starts_with("https:")) request.Set(CURLOPT_PROTOCOLS_STR, "https");
    const bool answered = request.Perform([](std::string_view) { return true; }) == CURLE_OK;
    url = request.RedirectUrl();
    if (!answered || (request.HttpStatus() != 200 && url.empty()) ||
        redirects == Request::kMaxRedirects) {
      return Explain(request, answered);
    }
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

absl::Status RepositoryClient::Fetch(const RemoteFile& file, const fs::path& part,
                                     const Observer& observer) const {
  const Source source = {.url = file.url,
                         .max_bytes = file.size,
                         .mirror_variable = "HF_ENDPOINT",
                         .token = hub_.token};
  const bool resuming = IsFile(part);
  PARLEY_RETURN_IF_ERROR(file.size == 0 ? WriteFileAtomically(part, std::string_view())
                                        : Download(source, part, observer));
  PARLEY_ASSIGN_OR_RETURN(const std::string checksum, FlushAndHash(part, file.checksum));
  if (checksum == file.checksum) return absl::OkStatus();
  fs::remove(part);
  if (resuming) return Fetch(file, part, observer);  // what was kept may have been damaged
  return absl::DataLossError(
      absl::StrCat(file.name, " arrived with the wrong checksum; run the command again"));
}

}  // namespace parley::hub
