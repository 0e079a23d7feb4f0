#include "cli/common/references.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "cli/common/list_file.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBytes = 256 << 20;

// Finds the input that a key means. Spellings that several inputs share mean none of them.
class KeyMatcher {
 public:
  explicit KeyMatcher(std::span<const Input> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const fs::path file = inputs[i].file;
      Add(exact_, inputs[i].key, i);
      for (const std::string& name :
           {inputs[i].key, file.string(), file.filename().string(), inputs[i].stem.string()}) {
        Add(loose_, absl::AsciiStrToLower(name), i);
      }
    }
  }

  std::optional<size_t> Exact(const std::string& key) const { return Find(exact_, key); }
  std::optional<size_t> Loose(const std::string& key) const {
    return Find(loose_, absl::AsciiStrToLower(key));
  }

 private:
  using Names = std::map<std::string, std::optional<size_t>>;

  static void Add(Names& names, const std::string& name, size_t input) {
    std::optional<size_t>& meant = names.emplace(name, input).first->second;
    if (meant != input) meant.reset();
  }
  static std::optional<size_t> Find(const Names& names, const std::string& name) {
    const auto found = names.find(name);
    return found == names.end() ? std::nullopt : found->second;
  }

  Names exact_;
  Names loose_;
};

// A key with spaces ends at a tab, as in the output of `transcribe`.
std::pair<std::string, std::string> Split(const KeyMatcher& keys, const std::string& line) {
  if (const size_t tab = line.find('\t'); tab != std::string::npos) {
    std::string key = CleanCell(line.substr(0, tab));
    if (keys.Loose(key)) return {std::move(key), line.substr(tab)};
  }
  return SplitKey(line);
}

// Whether every line starts with something like an utterance id, which unlike a word has digits.
bool LooksKeyed(const std::vector<TextLine>& lines) {
  return lines.size() > 1 && std::ranges::all_of(lines, [](const TextLine& line) {
           return std::ranges::any_of(SplitKey(line.text).first, absl::ascii_isdigit);
         });
}

}  // namespace

absl::StatusOr<std::vector<std::optional<std::string>>> ReadReferences(
    const fs::path& path, std::span<const Input> inputs) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadListFile(path, kMaxBytes));
  if (lines.empty()) return FileError(path, "is empty");
  PARLEY_RETURN_IF_ERROR(CheckUtf8(path, lines));
  const KeyMatcher keys(inputs);
  std::vector<std::optional<std::string>> references(inputs.size());
  std::vector<bool> exact(inputs.size());
  bool matched = false;
  for (const TextLine& line : lines) {
    auto [key, words] = Split(keys, line.text);
    const bool is_exact = keys.Exact(key).has_value();
    const std::optional<size_t> input = is_exact ? keys.Exact(key) : keys.Loose(key);
    if (!input || (exact[*input] && !is_exact)) continue;
    if (references[*input] && exact[*input] == is_exact && references[*input] != words) {
      return LineError(path, line, absl::StrCat("an earlier line has the key ", key, " too"));
    }
    references[*input] = std::move(words);
    exact[*input] = is_exact;
    matched = true;
  }
  if (matched) return references;
  if (inputs.size() > 1 || LooksKeyed(lines)) {
    return FileError(path, "has no line that starts with the key of a recording, such as " +
                               inputs.front().key +
                               "; write a key and then the words on each line");
  }
  LogInfo(absl::StrCat(path.string(), " has no line for the key ", inputs.front().key,
                       ", so all of it counts as the words"));
  std::string& whole = references.front().emplace();
  for (const TextLine& line : lines) absl::StrAppend(&whole, line.text, "\n");
  return references;
}

}  // namespace parley::cli
