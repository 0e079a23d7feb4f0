#include "hub/repository_client.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "hub/download.h"
#include "hub/request.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxListingBytes = size_t{16} << 20;
constexpr uint64_t kMaxFileBytes = uint64_t{256} << 30;
constexpr long kImpatientSeconds = 10;
constexpr long kPatientSeconds = 120;
constexpr int kMaxRedirects = 10;

size_t AppendToListing(char* data, size_t /*one*/, size_t count, void* context) {
  auto& body = *static_cast<std::string*>(context);
  if (body.size() + count > kMaxListingBytes) return CURL_WRITEFUNC_ERROR;
  body.append(data, count);
  return count;
}

// The scheme, host and port, and a slash.
std::string Origin(const std::string& url) {
  return url.substr(0, url.find('/', url.find("://") + 3)) + "/";
}

// Flushes the file, and computes its checksum of the same kind as `file.checksum`.
absl::StatusOr<std::string> FlushAndHash(const RemoteFile& file, const fs::path& path) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot read " + path.string());
  const absl::Cleanup close_file = [fd] { close(fd); };
  if (fsync(fd) != 0) return absl::ErrnoToStatus(errno, "cannot write " + path.string());

  const bool git = IsSha1(file.checksum);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit(hash.get(), git ? EVP_sha1() : EVP_sha256()) != 1) {
    return absl::InternalError("OpenSSL cannot compute a checksum");
  }
  const std::string header = absl::StrCat("blob ", file.size);
  if (git) EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);
  std::vector<unsigned char> block(size_t{1} << 20);
  while (const ssize_t count = read(fd, block.data(), block.size())) {
    if (count < 0 && errno != EINTR)
      return absl::ErrnoToStatus(errno, "cannot read " + path.string());
    if (count > 0) EVP_DigestUpdate(hash.get(), block.data(), count);
  }
  unsigned length = 0;
  EVP_DigestFinal(hash.get(), block.data(), &length);
  return absl::BytesToHexString({reinterpret_cast<const char*>(block.data()), length});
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

absl::StatusOr<Listing> RepositoryClient::List(std::string_view revision, bool impatient) const {
  Request request(absl::StrCat(hub_.endpoint, "/api/models/", id_, "/revision/",
                               absl::StrReplaceAll(revision, {{"/", "%2F"}})),
                  hub_.token);
  std::string body;
  request.Set(CURLOPT_TIMEOUT, impatient ? kImpatientSeconds : kPatientSeconds);
  request.Set(CURLOPT_WRITEFUNCTION, &AppendToListing);
  request.Set(CURLOPT_WRITEDATA, &body);
  const bool answered = request.Perform() == CURLE_OK;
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
    request.Set(CURLOPT_TIMEOUT, kPatientSeconds);
    if (file.url.starts_with("https:")) request.Set(CURLOPT_PROTOCOLS_STR, "https");
    const bool answered = request.Perform() == CURLE_OK;
    url = request.RedirectUrl();
    if (!answered || (request.HttpStatus() != 200 && url.empty()) || redirects == kMaxRedirects) {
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
    return absl::UnavailableError(
        absl::StrCat(Printable(hub_.endpoint), " gives no checksum for ", name,
                     ", or no size within 256 GiB; check HF_ENDPOINT and the proxy"));
  }
  return file;
}

absl::Status RepositoryClient::Fetch(const RemoteFile& file, const fs::path& part,
                                     const Observer& observer) const {
  const Source source = {.url = file.url,
                         .max_bytes = file.size,
                         .mirror_variable = "HF_ENDPOINT",
                         .token = hub_.token};
  PARLEY_RETURN_IF_ERROR(file.size == 0 ? WriteFileAtomically(part, std::string_view())
                                        : Download(source, part, observer));
  PARLEY_ASSIGN_OR_RETURN(const std::string checksum, FlushAndHash(file, part));
  if (checksum == file.checksum) return absl::OkStatus();
  fs::remove(part);
  return absl::DataLossError(
      absl::StrCat(file.name, " arrived with the wrong checksum; run the command again"));
}

}  // namespace parley::hub
