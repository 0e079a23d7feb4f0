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

constexpr long kHttpOk = 200;
constexpr long kHttpPartial = 206;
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
  absl::Status Run() {
    file_.reset(std::fopen(path_.c_str(), "abe"));
    if (!file_) return WriteFailed();
    std::string validator = ReadFile(validator_path_, kMaxValidatorBytes).value_or("");
    if (!std::ranges::all_of(validator, absl::ascii_isprint)) validator.clear();  // it is damaged
    size_ = validator.empty() ? 0 : fs::file_size(path_);
    const bool resuming = size_ > 0;
    if (resuming) {
      AddHeader("If-Range: " + validator);
      Set(CURLOPT_RANGE, absl::StrCat(size_, "-").c_str());
    }
    Set(CURLOPT_FAILONERROR, 1L);
    absl::Status appended;
    const CURLcode code = Perform([&](std::string_view bytes) {
      appended = Append(bytes);
      return appended.ok();
    });
    if (std::fflush(file_.get()) != 0) return WriteFailed();
    PARLEY_RETURN_IF_ERROR(appended);
    if (resuming && HttpStatus() == kHttpBadRange) {
      return Header("Content-Range") == absl::StrCat("bytes */", size_) ? absl::OkStatus()
                                                                        : CannotContinue();
    }
    if (code == CURLE_OK && started_ && size_ >= total_) return absl::OkStatus();
    return Explain(code, Printable(source_.url));
  }

  uint64_t size() const { return size_; }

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
    const curl_off_t length = ContentLength();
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
    return absl::UnavailableError(absl::StrCat(
        url, ": ", code == CURLE_OK ? "the answer is empty" : error(), "; ",
        size_ > 0
            ? "run the command again to continue"
            : absl::StrCat("check the network, or set ", source_.mirror_variable, " to a mirror")));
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
  constexpr int kMaxTries = 20;
  uint64_t furthest = 0;
  for (int tries = 1;; ++tries) {
    Transfer transfer(source, file, observer);
    absl::Status status = transfer.Run();
    const bool got_further = absl::IsUnavailable(status) && transfer.size() > furthest;
    if (tries == kMaxTries || !(got_further || absl::IsOutOfRange(status))) return status;
    furthest = transfer.size();
  }
}

}  // namespace parley::hub
