#include "hub/unpack.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cerrno>
#include <clocale>
#include <fstream>
#include <memory>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "hub/cache_files.h"

namespace parley::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBlockBytes = 1 << 18;
constexpr uint64_t kMaxBytes = uint64_t{64} << 30;
// Beyond the free bytes, each byte of the archive may unpack to this many. Models reach about 4.
constexpr uint64_t kMaxExpansion = 100;
constexpr uint64_t kFreeBytes = 1 << 20;
constexpr int kMaxEntries = 10'000;
constexpr int kMaxDepth = 16;

absl::Status Damaged(archive* reader) {
  const char* cause = archive_error_string(reader);
  return Invalid("the download is not a sound ZIP archive (", cause == nullptr ? "damaged" : cause,
                 "); run the command again to fetch it anew");
}

absl::Status Refused(std::string_view name, std::string_view reason) {
  return Invalid("the archive's entry \"", absl::Utf8SafeCEscape(name), "\" ", reason);
}

absl::StatusOr<fs::path> RelativePath(std::string_view name) {
  if (name.starts_with('/')) return Refused(name, "lies outside the model's folder");
  fs::path path;
  int depth = 0;
  for (const std::string_view part : absl::StrSplit(name, '/', absl::SkipEmpty())) {
    if (part == "..") return Refused(name, "lies outside the model's folder");
    if (part == ".") continue;
    if (++depth > kMaxDepth) {
      return Refused(name, absl::StrCat("is deeper than the limit of ", kMaxDepth, " levels"));
    }
    path /= part;
  }
  return path;
}

// Counts the bytes that come out, since the sizes that an archive declares may be false.
absl::Status WriteEntry(archive* reader, const fs::path& file, uint64_t max_bytes,
                        uint64_t& total_bytes) {
  std::ofstream out(file, std::ios::binary);
  std::vector<char> block(kBlockBytes);
  while (out) {
    const la_ssize_t count = archive_read_data(reader, block.data(), block.size());
    if (count < 0) return Damaged(reader);
    if (count == 0) break;
    total_bytes += count;
    if (total_bytes > max_bytes) {
      return Invalid("the archive unpacks to more than its limit of ", max_bytes, " bytes");
    }
    out.write(block.data(), count);
  }
  if (out) out.close();
  return out ? absl::OkStatus() : CannotWrite(errno, file);
}

}  // namespace

absl::Status Unpack(const fs::path& zip, const fs::path& folder) {
  // libarchive converts names to the thread's locale, and the default one holds only ASCII.
  const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(utf8);
  const absl::Cleanup restore_locale = [&] {
    uselocale(previous);
    if (utf8 != nullptr) freelocale(utf8);
  };

  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  // The seekable reader needs the index at the archive's end, and so notices any truncation.
  archive_read_support_format_zip_seekable(reader.get());
  if (archive_read_open_filename(reader.get(), zip.c_str(), kBlockBytes) != ARCHIVE_OK) {
    return Damaged(reader.get());
  }
  std::error_code error;
  const uint64_t max_bytes =
      std::min(kMaxBytes, kFreeBytes + kMaxExpansion * fs::file_size(zip, error));
  uint64_t total_bytes = 0;
  for (int count = 0;; ++count) {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(reader.get(), &entry);
    if (result == ARCHIVE_EOF) break;
    if (result != ARCHIVE_OK || archive_entry_pathname(entry) == nullptr) {
      return Damaged(reader.get());
    }
    if (count == kMaxEntries) {
      return Invalid("the archive has more than the limit of ", kMaxEntries, " entries");
    }
    const std::string name = archive_entry_pathname(entry);
    const bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    if (!is_folder && archive_entry_filetype(entry) != AE_IFREG) {
      return Refused(name, "is a link or a special file");
    }
    PARLEY_ASSIGN_OR_RETURN(const fs::path relative, RelativePath(name));
    const fs::path target = folder / relative;
    fs::create_directories(is_folder ? target : target.parent_path(), error);
    if (error) return CannotWrite(error.value(), target);
    if (!is_folder) {
      PARLEY_RETURN_IF_ERROR(WriteEntry(reader.get(), target, max_bytes, total_bytes));
    }
  }
  return total_bytes > 0 ? absl::OkStatus() : absl::InvalidArgumentError("the archive is empty");
}

}  // namespace parley::hub
