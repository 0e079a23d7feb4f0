#include "hub/download.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "hub/cache_files.h"
#include "hub/request.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxValidatorBytes = 4096;
// Some proxies cut every connection after a few megabytes.
constexpr int kMaxResumes = 1000;

constexpr long kHttpOk = 200;
constexpr long kHttpPartial = 206;
constexpr long kHttpUnauthorized = 401;
constexpr long kHttpForbidden = 403;
constexpr long kHttpNotFound = 404;
constexpr long kHttpBadRange = 416;

// One HTTP request, which appends to the file or starts it again.
class Transfer : private Request {
 public:
  Transfer(const Source& source, const fs::path& file, const Observer& observer)
      : Request(source.url, source.token),
        source_(source),
        path_(file),
        validator_path_(file.string() + ".validator"),
        observer_(observer) {}

  // OUT_OF_RANGE means that the file could not be continued and is now empty.
  Failure Run() {
    file_.reset(std::fopen(path_.c_str(), "abe"));
    if (!file_) return {WriteFailed()};
    std::string validator = ReadFile(validator_path_, kMaxValidatorBytes).value_or("");
    if (!std::ranges::all_of(validator, absl::ascii_isprint)) validator.clear();  // it is damaged
    size_ = validator.empty() && !source_.checksummed ? 0 : fs::file_size(path_);
    const bool resuming = size_ > 0;
    if (resuming) {
      if (!source_.checksummed) AddHeader("If-Range: " + validator);
      Set(CURLOPT_RANGE, absl::StrCat(size_, "-").c_str());
    }
    Set(CURLOPT_FAILONERROR, 1L);
    absl::Status appended;
    const CURLcode code = Perform([&](std::string_view bytes) {
      appended = Append(bytes);
      return appended.ok();
    });
    if (std::fflush(file_.get()) != 0) return {WriteFailed()};
    if (!appended.ok()) return {appended};
    if (resuming && HttpStatus() == kHttpBadRange) {
      const bool whole = Header("Content-Range") == absl::StrCat("bytes */", size_);
      return {whole ? absl::OkStatus() : CannotContinue()};
    }
    if (code == CURLE_OK && started_ && size_ >= total_) return {};
    return Failed(code, Printable(source_.url));
  }

  // The file's size if this request added to it, and else 0.
  uint64_t reached() const { return started_ ? size_ : 0; }

 private:
  absl::Status Append(std::string_view bytes) {
    if (!started_) PARLEY_RETURN_IF_ERROR(Start());
    if (total_ > source_.max_bytes || size_ + bytes.size() > source_.max_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the file is larger than the limit of ", source_.max_bytes, " bytes"));
    }
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
      return WriteFailed();
    }
    size_ += bytes.size();
    observer_.on_bytes(size_, total_);
    return observer_.stop.stop_requested() ? absl::CancelledError("the download was cancelled")
                                           : absl::OkStatus();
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
    const curl_off_t length = ContentLength();
    total_ = length < 0 ? 0 : size_ + length;
    return absl::OkStatus();
  }

  absl::Status Empty() {
    size_ = 0;
    return ftruncate(fileno(file_.get()), 0) == 0 ? absl::OkStatus() : WriteFailed();
  }

  absl::Status CannotContinue() {
    const auto code = size_ > 0 ? absl::StatusCode::kOutOfRange : absl::StatusCode::kUnavailable;
    PARLEY_RETURN_IF_ERROR(Empty());
    return {code, "the server sent the wrong part of the file"};
  }

  Failure Failed(CURLcode code, const std::string& url) const {
    if (HttpStatus() == kHttpNotFound) {
      return {absl::NotFoundError(url + " does not exist; check the spelling of the name")};
    }
    if (source_.explain_refusal &&
        (HttpStatus() == kHttpUnauthorized || HttpStatus() == kHttpForbidden)) {
      return {source_.explain_refusal(*this)};
    }
    const std::string remedy = size_ > 0 ? "run the command again to continue"
                                         : absl::StrCat("check the network, or set ",
                                                        source_.mirror_variable, " to a mirror");
    if (code != CURLE_OK) return Explain(url, remedy);
    return {absl::UnavailableError(absl::StrCat(url, ": the answer is empty; ", remedy))};
  }

  absl::Status WriteFailed() const { return CannotWrite(errno, path_); }

  const Source& source_;
  const fs::path path_;
  const fs::path validator_path_;
  const Observer& observer_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  bool started_ = false;
  uint64_t size_ = 0;
  uint64_t total_ = 0;
};

}  // namespace

absl::Status Download(const Source& source, const fs::path& file, const Observer& observer) {
  PARLEY_ASSIGN_OR_RETURN(const int limit, Retries::Configured());
  Retries retries(limit, observer);
  uint64_t furthest = 0;
  for (int resumes = 0;;) {
    Transfer transfer(source, file, observer);
    const Failure failure = transfer.Run();
    const bool emptied = absl::IsOutOfRange(failure.status);
    if (emptied || (!failure.transient_cause.empty() && transfer.reached() > furthest)) {
      if (++resumes > kMaxResumes) return failure.status;
      furthest = transfer.reached();
      retries.Reset();
    } else if (failure.status.ok()) {
      return absl::OkStatus();
    } else {
      PARLEY_RETURN_IF_ERROR(retries.WaitAfter(failure));
    }
  }
}

}  // namespace parley::hub
