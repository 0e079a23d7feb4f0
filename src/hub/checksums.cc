#include "hub/checksums.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/cache_dir.h"
#include "base/checksum.h"
#include "base/files.h"
#include "base/pending_file.h"
#include "hub/cache_files.h"
#include "hub/repository.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRecordBytes = size_t{64} << 20;

// The size and the CRC; empty if the file cannot be read.
std::string Fingerprint(const fs::path& file) {
  const int fd = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return "";
  const absl::Cleanup close_file = [fd] { close(fd); };
  const std::optional<uint32_t> crc = ChecksumOfFile(fd);
  return crc ? absl::StrCat(lseek(fd, 0, SEEK_END), " ", absl::Hex(*crc, absl::kZeroPad8)) : "";
}

fs::path RecordPath(std::string_view name) { return CacheDir() / "checksums" / "v1" / name; }

std::string ReadRecord(std::string_view name) {
  return ReadFile(RecordPath(name), kMaxRecordBytes).value_or("");
}

absl::Status WriteRecord(std::string_view name, std::string_view text) {
  const fs::path record = RecordPath(name);
  std::error_code ignored;  // the write reports it
  fs::create_directories(record.parent_path(), ignored);
  PendingFile::RemoveAbandoned(record.parent_path());
  return WriteFileAtomically(record, text);
}

}  // namespace

absl::StatusOr<std::string> FlushAndHash(const fs::path& file, std::string_view like) {
  const int fd = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot read " + file.string());
  const absl::Cleanup close_file = [fd] { close(fd); };
  // A read-only file system has nothing to flush.
  if (fsync(fd) != 0 && errno != EROFS && errno != EINVAL) return CannotWrite(errno, file);

  const bool git = IsSha1(like);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!hash || EVP_DigestInit(hash.get(), git ? EVP_sha1() : EVP_sha256()) != 1) {
    return absl::InternalError("OpenSSL cannot compute a checksum");
  }
  std::error_code error;  // a wrong size gives a wrong hash
  const std::string header = absl::StrCat("blob ", fs::file_size(file, error));
  if (git) EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);
  std::vector<unsigned char> block(size_t{1} << 20);
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(fd, block.data(), block.size()))) {
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot read " + file.string());
    EVP_DigestUpdate(hash.get(), block.data(), count);
  }
  unsigned length = 0;
  EVP_DigestFinal(hash.get(), block.data(), &length);
  return absl::BytesToHexString({reinterpret_cast<const char*>(block.data()), length});
}

absl::Status WithDamage(const absl::Status& failure, const std::optional<fs::path>& damaged) {
  if (!damaged) return failure;
  return {failure.code(), absl::StrCat(damaged->string(), " is damaged; ", failure.message())};
}

// A line for each file: its fingerprint, a tab, and its C-escaped path.
absl::Status RecordModel(std::string_view name, const fs::path& model) {
  std::string record;
  for (const fs::path& file : Descendants(model)) {
    if (!IsFile(file)) continue;
    absl::StrAppend(&record, Fingerprint(file), "\t",
                    absl::CEscape(file.lexically_relative(model).native()), "\n");
  }
  return WriteRecord(name, record);
}

std::optional<fs::path> FindModelDamage(std::string_view name, const fs::path& model) {
  const std::string record = ReadRecord(name);
  for (const std::string_view line : absl::StrSplit(record, '\n', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> fields = absl::StrSplit(line, '\t');
    std::string file;
    if (!absl::CUnescape(fields.second, &file) || file.empty()) return RecordPath(name);
    if (Fingerprint(model / file) != fields.first) return model / file;
  }
  return std::nullopt;
}

void ForgetModel(std::string_view name) {
  std::error_code ignored;
  fs::remove(RecordPath(name), ignored);
}

bool IsIntactBlob(const fs::path& blob) {
  const std::string hash = blob.filename();
  const std::string fingerprint = Fingerprint(blob);
  if (fingerprint.empty()) return false;
  if (fingerprint == ReadRecord(hash)) return true;
  if (FlushAndHash(blob, hash).value_or("") != hash) return false;
  // If this write fails, the next use only takes longer.
  WriteRecord(hash, fingerprint).IgnoreError();
  return true;
}

void RecordBlob(const fs::path& blob) {
  WriteRecord(blob.filename().native(), Fingerprint(blob)).IgnoreError();
}

}  // namespace parley::hub
