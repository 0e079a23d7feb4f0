#include "cli/transcribe/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "recordings/recording_feed.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

// After its header, a line for each recording: its name here, a tab and its source, both C-escaped.
constexpr std::string_view kIndexFile = ".parley-sources";
constexpr std::string_view kIndexHeader = "parley sources 1\n";
constexpr size_t kMaxIndexBytes = 1 << 30;

class Index {
 public:
  absl::Status Read(const fs::path& path) {
    absl::StatusOr<std::string> text = ReadFile(path, kMaxIndexBytes);
    if (absl::IsNotFound(text.status())) return absl::OkStatus();
    PARLEY_RETURN_IF_ERROR(text.status());
    std::string_view rest = *text;
    bool valid = absl::ConsumePrefix(&rest, kIndexHeader);
    for (const std::string_view line : absl::StrSplit(rest, '\n', absl::SkipEmpty())) {
      const std::pair<std::string_view, std::string_view> fields = absl::StrSplit(line, '\t');
      std::string name;
      std::string source;
      valid &= absl::CUnescape(fields.first, &name) && absl::CUnescape(fields.second, &source) &&
               !name.empty() && !name.starts_with('/') &&
               !fs::path(name).lexically_normal().string().starts_with('.');
      Add(source, name);
    }
    if (valid) return absl::OkStatus();
    return Invalid(path.string(),
                   " is damaged or of another version; remove it, or use another folder");
  }

  absl::Status Write(const fs::path& path) const {
    std::string text(kIndexHeader);
    for (const auto& [source, name] : names_) {
      absl::StrAppend(&text, absl::Utf8SafeCEscape(name), "\t", absl::Utf8SafeCEscape(source),
                      "\n");
    }
    return WriteFileAtomically(path, text);
  }

  void Add(const std::string& source, const std::string& name) {
    names_[source] = name;
    taken_.insert(name);
  }

  const std::string* Find(const std::string& source) const {
    const auto found = names_.find(source);
    return found == names_.end() ? nullptr : &found->second;
  }

  // `stem` the first time; then with "-2", "-3" and so on.
  std::string TakeFreeName(const std::string& stem) {
    std::string name = stem;
    while (!taken_.insert(name).second) name = absl::StrCat(stem, "-", ++repeats_[stem] + 1);
    return name;
  }

  size_t size() const { return names_.size(); }

 private:
  std::map<std::string, std::string> names_;  // by source
  std::set<std::string> taken_;
  std::map<std::string, int> repeats_;
};

absl::Status CannotWrite(const fs::path& path, int error) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path.string()));
}

}  // namespace

absl::StatusOr<std::vector<fs::path>> AssignOutputFiles(const fs::path& folder,
                                                        std::span<const Input> inputs,
                                                        std::string_view extension) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return CannotWrite(folder, error.value());
  const int fd = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return CannotWrite(folder, errno);
  const absl::Cleanup unlock = [fd] { close(fd); };
  flock(fd, LOCK_EX);  // jobs may share the folder, where the file system has locks
  Index index;
  PARLEY_RETURN_IF_ERROR(index.Read(folder / kIndexFile));
  const size_t known = index.size();

  const auto path_of = [&](std::string_view name) {
    return folder / absl::StrCat(name, extension);
  };
  std::vector<fs::path> paths;
  for (const Input& input : inputs) {
    const fs::path file = fs::weakly_canonical(fs::absolute(input.file, error), error);
    const std::string source = absl::StrCat(input.listed ? input.key + " " : "", file.string());
    const bool resumable = input.status.ok() && !IsStream(input.recording());
    if (const std::string* name = resumable ? index.Find(source) : nullptr) {
      paths.push_back(path_of(*name));
    } else if (resumable && fs::exists(file, error)) {
      const std::string fresh = index.TakeFreeName(input.stem);
      index.Add(source, fresh);
      paths.push_back(path_of(fresh));
    } else {
      // Nothing tells whether a pipe was done before, and a missing file must show its error.
      fs::path path = path_of(index.TakeFreeName(input.stem));
      while (fs::exists(path, error)) path = path_of(index.TakeFreeName(input.stem));
      if (IsStream(input.recording())) index.Add("pipe " + path.filename().string(), path.stem());
      paths.push_back(std::move(path));
    }
  }
  if (index.size() > known) PARLEY_RETURN_IF_ERROR(index.Write(folder / kIndexFile));
  return paths;
}

absl::Status WriteAtomically(const fs::path& path, Document& document) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) return CannotWrite(path, error.value());
  return WriteFileAtomically(path, [&](ByteSink sink) { return document.Drain(sink); });
}

}  // namespace parley::cli
