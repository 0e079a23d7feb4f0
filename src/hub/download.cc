#include "hub/download.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr long kConnectSeconds = 30;
constexpr long kStallSeconds = 60;
constexpr long kMaxRedirects = 10;
constexpr size_t kMaxValidatorBytes = 4096;

constexpr long kHttpOk = 200;
constexpr long kHttpPartial = 206;
constexpr long kHttpNotFound = 404;
constexpr long kHttpBadRange = 416;

// The address without a user name and password, for messages.
std::string Printable(std::string url) {
  const size_t scheme_end = url.find("://");
  const size_t host = scheme_end == std::string::npos ? 0 : scheme_end + 3;
  const size_t at = url.rfind('@', url.find('/', host));
  if (at != std::string::npos && at >= host) url.erase(host, at + 1 - host);
  return url;
}

// One HTTP request, which appends to the file or starts it again.
class Transfer {
 public:
  Transfer(const fs::path& file, uint64_t max_bytes, const Observer& observer)
      : path_(file),
        validator_path_(file.string() + ".validator"),
        max_bytes_(max_bytes),
        observer_(observer) {}

  // OUT_OF_RANGE means that the file could not be continued and is now empty.
  absl::Status Run(const std::string& url) {
    file_.reset(std::fopen(path_.c_str(), "abe"));
    if (!file_) return WriteFailed();
    if (!curl_) return absl::InternalError("libcurl does not start");
    const std::string validator = ReadFile(validator_path_, kMaxValidatorBytes).value_or("");
    size_ = validator.empty() ? 0 : fs::file_size(path_);
    const bool resuming = size_ > 0;
    if (resuming) {
      headers_.reset(curl_slist_append(nullptr, ("If-Range: " + validator).c_str()));
      Set(CURLOPT_HTTPHEADER, headers_.get());
      Set(CURLOPT_RANGE, absl::StrCat(size_, "-").c_str());
    }
    Configure(url);
    const CURLcode code = curl_easy_perform(curl_.get());
    if (std::fflush(file_.get()) != 0) return WriteFailed();
    PARLEY_RETURN_IF_ERROR(failure_);
    if (resuming && HttpStatus() == kHttpBadRange) {
      return Header("Content-Range") == absl::StrCat("bytes */", size_) ? absl::OkStatus()
                                                                        : CannotContinue();
    }
    if (code == CURLE_OK && started_ && size_ >= total_) return absl::OkStatus();
    return Explain(code, Printable(url));
  }

  uint64_t size() const { return size_; }

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  void Configure(const std::string& url) {
    Set(CURLOPT_URL, url.c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
    Set(CURLOPT_FOLLOWLOCATION, 1L);
    Set(CURLOPT_MAXREDIRS, kMaxRedirects);
    Set(CURLOPT_FAILONERROR, 1L);
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    Set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
    Set(CURLOPT_USERAGENT, "parley");
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_WRITEFUNCTION, &Transfer::OnData);
    Set(CURLOPT_WRITEDATA, this);
    if (const char* bundle = std::getenv("SSL_CERT_FILE"); bundle != nullptr && *bundle != '\0') {
      Set(CURLOPT_CAINFO, bundle);
    }
  }

  static size_t OnData(char* data, size_t /*one*/, size_t count, void* context) {
    auto& self = *static_cast<Transfer*>(context);
    self.failure_ = self.Append({data, count});
    return self.failure_.ok() ? count : CURL_WRITEFUNC_ERROR;
  }

  absl::Status Append(std::string_view bytes) {
    if (!started_) PARLEY_RETURN_IF_ERROR(Start());
    if (total_ > max_bytes_ || size_ + bytes.size() > max_bytes_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the file is larger than the limit of ", max_bytes_, " bytes"));
    }
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
      return WriteFailed();
    }
    size_ += bytes.size();
    observer_.on_bytes(size_, total_);
    return absl::OkStatus();
  }

  // Called with the headers known, before the first byte of the body.
  absl::Status Start() {
    started_ = true;
    if (HttpStatus() == kHttpPartial) {
      if (!Header("Content-Range").starts_with(absl::StrCat("bytes ", size_, "-"))) {
        return CannotContinue();
      }
    } else if (HttpStatus() == kHttpOk) {
      PARLEY_RETURN_IF_ERROR(Empty());
      std::string validator = Header("ETag");
      if (validator.empty() || validator.starts_with("W/")) validator = Header("Last-Modified");
      PARLEY_RETURN_IF_ERROR(WriteFileAtomically(validator_path_, validator));
    } else {
      return absl::UnavailableError(absl::StrCat("the server answered with HTTP ", HttpStatus()));
    }
    curl_off_t length = -1;
    curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    total_ = length < 0 ? 0 : size_ + length;
    return absl::OkStatus();
  }

  absl::Status Empty() {
    size_ = 0;
    return ftruncate(fileno(file_.get()), 0) == 0 ? absl::OkStatus() : WriteFailed();
  }

  absl::Status CannotContinue() {
    PARLEY_RETURN_IF_ERROR(Empty());
    return absl::OutOfRangeError("the server sent the wrong part of the file");
  }

  absl::Status Explain(CURLcode code, const std::string& url) const {
    if (HttpStatus() == kHttpNotFound) {
      return absl::NotFoundError(url + " does not exist; check the spelling of the name");
    }
    return absl::UnavailableError(
        absl::StrCat(url, ": ", code == CURLE_OK ? "the answer is empty" : error_.data(), "; ",
                     size_ > 0 ? "run the command again to continue"
                               : "check the network, or set PARLEY_VOSK_URL to a mirror"));
  }

  absl::Status WriteFailed() const {
    const int error = errno;
    return absl::ErrnoToStatus(error, "cannot write " + path_.string());
  }

  long HttpStatus() const {
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  std::string Header(const char* name) const {
    curl_header* header = nullptr;
    const CURLHcode code = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? header->value : "";
  }

  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
    void operator()(curl_slist* list) const { curl_slist_free_all(list); }
    void operator()(CURL* curl) const { curl_easy_cleanup(curl); }
  };

  const fs::path path_;
  const fs::path validator_path_;
  const uint64_t max_bytes_;
  const Observer& observer_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<std::FILE, Closer> file_;
  std::unique_ptr<curl_slist, Closer> headers_;
  std::unique_ptr<CURL, Closer> curl_{curl_easy_init()};
  absl::Status failure_;  // why OnData stopped the transfer
  bool started_ = false;
  uint64_t size_ = 0;
  uint64_t total_ = 0;
};

}  // namespace

absl::Status Download(const std::string& url, const fs::path& file, uint64_t max_bytes,
                      const Observer& observer) {
  constexpr int kMaxTries = 20;
  uint64_t furthest = 0;
  for (int tries = 1;; ++tries) {
    Transfer transfer(file, max_bytes, observer);
    absl::Status status = transfer.Run(url);
    const bool got_further = absl::IsUnavailable(status) && transfer.size() > furthest;
    if (tries == kMaxTries || !(got_further || absl::IsOutOfRange(status))) return status;
    furthest = transfer.size();
  }
}

}  // namespace parley::hub
