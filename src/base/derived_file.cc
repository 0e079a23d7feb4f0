#include "base/derived_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/checksum.h"
#include "base/pending_file.h"
#include "base/status_macros.h"

namespace parley {
namespace {

namespace fs = std::filesystem;

constexpr size_t kAlignment = 64;
constexpr std::array<char, 8> kMagic = {'P', 'A', 'R', 'L', 'E', 'Y', '0', '1'};

// After the header, each section has its size in a block of its own, then its padded bytes.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = 0;
  uint32_t checksum = 0;  // of all that follows the header
  uint64_t sources = 0;
  std::array<char, 40> unused{};
};

static_assert(sizeof(Header) == kAlignment);

uint64_t Fnv(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

size_t Padding(size_t size) { return -size % kAlignment; }

// Checks and maps through one descriptor, since another process may replace the entry meanwhile.
std::optional<DerivedFile::Sections> Map(const fs::path& path, const Header& wanted) {
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return std::nullopt;
  const absl::Cleanup close_file = [fd] { close(fd); };
  Header header;
  if (read(fd, &header, sizeof(header)) != sizeof(header) || header.magic != wanted.magic ||
      header.version != wanted.version || header.sources != wanted.sources ||
      header.checksum != ChecksumOfFile(fd, sizeof(header))) {
    return std::nullopt;
  }
  const size_t length = lseek(fd, 0, SEEK_END);
  void* const address = mmap(nullptr, length, PROT_READ, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) return std::nullopt;
  madvise(address, length, MADV_HUGEPAGE);  // where the file system has them
  const std::shared_ptr<void> file(address, [length](void* start) { munmap(start, length); });
  DerivedFile::Sections sections;
  const std::string_view bytes(static_cast<const char*>(address), length);
  for (std::string_view rest = bytes.substr(sizeof(Header)); !rest.empty();) {
    uint64_t size = 0;
    if (rest.size() < kAlignment || rest.size() % kAlignment != 0) return std::nullopt;
    std::memcpy(&size, rest.data(), sizeof(size));
    rest.remove_prefix(kAlignment);
    if (size > rest.size()) return std::nullopt;
    sections.emplace_back(std::span(rest).first(size), file);
    rest.remove_prefix(size + Padding(size));
  }
  return sections;
}

absl::Status Write(const fs::path& path, const Header& identity,
                   const DerivedFile::Sections& sections) {
  std::error_code ignored;  // the write reports it
  fs::create_directories(path.parent_path(), ignored);
  fs::remove(path, ignored);  // a full disk may have room for one entry, but not for two
  static constexpr std::array<char, kAlignment> kZeros{};
  std::vector<std::array<char, kAlignment>> sizes(sections.size());
  std::vector<std::string_view> pieces(1);
  for (size_t i = 0; i < sections.size(); ++i) {
    const uint64_t size = sections[i].bytes.size();
    std::memcpy(sizes[i].data(), &size, sizeof(size));
    pieces.insert(
        pieces.end(),
        {{sizes[i].data(), kAlignment}, sections[i].bytes, {kZeros.data(), Padding(size)}});
  }
  Header header = identity;
  for (const std::string_view piece : pieces)
    header.checksum = ExtendChecksum(header.checksum, piece);
  pieces[0] = {reinterpret_cast<const char*>(&header), sizeof(header)};
  return WriteFileAtomically(path, pieces);
}

}  // namespace

absl::StatusOr<DerivedFile> DerivedFile::OpenOrBuild(
    const Recipe& recipe, absl::FunctionRef<absl::StatusOr<Sections>()> build) {
  // The name depends on the paths alone, so that a changed source replaces its old entry.
  std::string paths;
  std::string states;
  for (const fs::path& source : recipe.sources) {
    struct stat info{};
    if (stat(source.c_str(), &info) != 0) continue;
    std::error_code ignored;
    absl::StrAppend(&paths, fs::canonical(source, ignored).string(), "\n");
    absl::StrAppend(&states, info.st_size, " ", info.st_mtim.tv_sec, " ", info.st_mtim.tv_nsec,
                    "\n");
  }
  const fs::path path =
      recipe.folder / absl::StrCat(recipe.kind, "-", absl::Hex(Fnv(paths), absl::kZeroPad16));
  const Header header{.version = recipe.version, .sources = Fnv(paths + states)};

  PendingFile::RemoveAbandoned(recipe.folder);
  DerivedFile file;
  std::optional<Sections> mapped = Map(path, header);
  if (!mapped) {
    PARLEY_ASSIGN_OR_RETURN(file.sections_, build());
    // Another process may have been quicker, and then both share its pages.
    mapped = Map(path, header);
  }
  if (!mapped) {
    file.stored_ = Write(path, header, file.sections_);
    if (file.stored_.ok()) mapped = Map(path, header);
  }
  if (mapped) file.sections_ = *std::move(mapped);
  return file;
}

}  // namespace parley
