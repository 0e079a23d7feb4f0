#include "cli/common/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "cli/common/list_file.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxListBytes = 256 << 20;
// Extensions matter only in folders, which also hold transcripts, pictures and earlier results.
constexpr std::string_view kRecordingExtensions =
    " .3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .bwf .caf .dss .dts"
    " .eac3 .flac .flv .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts"
    " .mxf .oga .ogg .ogv .opus .ra .rf64 .rm .snd .sph .spx .ts .tta .vob .voc .w64 .wav .wave"
    " .weba .webm .wma .wmv .wv ";

bool IsFolder(const std::string& argument) {
  std::error_code error;
  return argument != "-" && fs::is_directory(argument, error);
}

bool IsList(std::string_view argument) {
  return argument.starts_with("scp:") || absl::EndsWithIgnoreCase(argument, ".scp");
}

// One path component that is neither hidden nor too long to take a number and an extension.
std::string AsFileName(std::string name) {
  size_t length = std::min<size_t>(name.size(), 230);
  while (length > 0 && (name[length] & 0xC0) == 0x80) --length;  // between UTF-8 characters
  name.resize(length);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c == '/' || absl::ascii_iscntrl(c); }, '_');
  if (name.empty() || name[0] == '.') name.insert(0, "_");
  return name;
}

Input InputForFile(const std::string& file) {
  const std::string stem = file == "-" ? "stdin" : fs::path(file).stem().string();
  return {.file = file, .key = stem, .stem = AsFileName(stem)};
}

void AddFolder(const fs::path& folder, const fs::path& relative, std::vector<Input>& inputs) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    if (!next->path().filename().string().starts_with('.')) entries.push_back(*next);
  }
  if (error) {
    inputs.emplace_back(InputForFile(folder)).status =
        absl::ErrnoToStatus(error.value(), absl::StrCat(folder.string(), ": cannot list it"));
  }
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    const fs::path& path = entry.path();
    const std::string extension = absl::AsciiStrToLower(path.extension().string());
    if (entry.is_directory(error)) {
      // Symbolic links could form a cycle.
      if (!entry.is_symlink(error)) AddFolder(path, relative / path.filename(), inputs);
    } else if (!entry.is_other(error) &&
               absl::StrContains(kRecordingExtensions, absl::StrCat(" ", extension, " "))) {
      Input& input = inputs.emplace_back(InputForFile(path));
      input.stem = relative / input.stem;
    }
  }
}

// Kaldi reads a path from the working folder. People also write them from the list's own.
std::string Locate(const fs::path& list, const std::string& file) {
  std::error_code error;
  const fs::path beside = list.parent_path() / file;
  if (!fs::exists(file, error) && fs::exists(beside, error)) return beside;
  return file == "-" ? "./-" : file;
}

absl::Status AddList(const fs::path& list, std::vector<Input>& inputs) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadListFile(list, kMaxListBytes));
  if (lines.empty()) return FileError(list, "is empty");
  std::map<std::string, int> line_of_key;
  for (const TextLine& line : lines) {
    const auto [key, file] = SplitKey(line.text);
    Input input = {.file = Locate(list, file), .key = key, .stem = AsFileName(key), .listed = true};
    const int first_use = line_of_key.emplace(key, line.number).first->second;
    if (key.empty() || file.empty()) {
      input.file = line.text;
      input.status = LineError(list, line, "expected a key and then a file's name");
    } else if (file.ends_with('|') || file.starts_with('|')) {
      input.status = LineError(list, line,
                               "commands in a list are not run; name the audio file itself, which "
                               "may have any common format and rate");
    } else if (first_use != line.number) {
      input.status = LineError(
          list, line, absl::StrCat("line ", first_use, " has the same key; rename one of them"));
    }
    inputs.push_back(std::move(input));
  }
  return absl::OkStatus();
}

// Listed inputs go first, so that the keys which the user wrote stay unchanged if possible.
void MakeKeysUnique(std::vector<Input>& inputs) {
  std::map<std::string, int> uses;
  for (const bool listed : {true, false}) {
    for (Input& input : inputs) {
      if (input.listed != listed) continue;
      // Kaldi refuses these bytes in a key, and ";;" would start a comment in a CTM file.
      std::ranges::replace_if(
          input.key, [](unsigned char c) { return c <= ' ' || c == 0x7f || c == 0xff || c == ';'; },
          '_');
      const std::string wanted = input.key;
      while (!uses.emplace(input.key, 1).second) {
        input.key = absl::StrCat(wanted, "-", ++uses[wanted]);
      }
    }
  }
}

}  // namespace

Recording Input::recording() const {
  if (file == "-") return {Recording::Descriptor{STDIN_FILENO}, name(), status};
  return {fs::path(file), name(), status};
}

bool IsCollection(const std::string& argument) { return IsFolder(argument) || IsList(argument); }

std::vector<Input> ListInputs(std::span<const std::string> arguments) {
  std::vector<Input> inputs;
  for (const std::string& argument : arguments) {
    const size_t before = inputs.size();
    absl::Status status;
    if (IsFolder(argument)) {
      AddFolder(argument, "", inputs);
    } else if (IsList(argument)) {
      status = AddList(absl::StripPrefix(argument, "scp:"), inputs);
    } else {
      inputs.push_back(InputForFile(argument));
    }
    if (inputs.size() > before) continue;
    status.Update(absl::NotFoundError(absl::StrCat(
        argument, ": it holds no recordings; name any files that have unusual extensions")));
    inputs.emplace_back(InputForFile(argument)).status = status;
  }
  MakeKeysUnique(inputs);
  return inputs;
}

}  // namespace parley::cli
