#include "speech/kaldi/import/option_file.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"

namespace parley::speech {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;

std::string Canonical(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(name)), {{"_", "-"}});
}

}  // namespace

absl::Status OptionFile::Read(const std::filesystem::path& path) {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadTextLines(path, kMaxFileBytes));
  for (const TextLine& line : lines) {
    const std::string_view text =
        absl::StripAsciiWhitespace(std::string_view(line.text).substr(0, line.text.find('#')));
    if (text.empty()) continue;
    std::string origin = absl::StrCat(path.string(), " line ", line.number);
    if (!text.starts_with("--")) {
      return Invalid(origin, ": write options as --name=value");
    }
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(text.substr(2), absl::MaxSplits('=', 1));
    Set(parts.first, std::string(absl::StripAsciiWhitespace(parts.second)), std::move(origin));
  }
  return absl::OkStatus();
}

void OptionFile::Set(std::string_view name, std::string value, std::string origin) {
  entries_[Canonical(name)] = {std::move(value), std::move(origin)};
}

const OptionFile::Entry* OptionFile::Find(const std::string& name) {
  const auto entry = entries_.find(Canonical(name));
  if (entry == entries_.end()) return nullptr;
  entry->second.taken = true;
  return &entry->second;
}

void OptionFile::Refuse(const std::string& name, const Entry& entry, std::string_view allowed) {
  problems_.push_back(
      absl::StrCat(entry.origin, ": --", name, " is '", entry.value, "'; use ", allowed));
}

void OptionFile::Take(const std::string& name, bool& value) {
  const Entry* entry = Find(name);
  if (entry != nullptr && !absl::SimpleAtob(entry->value.empty() ? "1" : entry->value, &value)) {
    Refuse(name, *entry, "true or false");
  }
}

void OptionFile::Take(const std::string& name, std::string& value) {
  if (const Entry* entry = Find(name)) value = entry->value;
}

void OptionFile::Take(const std::string& name, int& value, int low, int high) {
  const Entry* entry = Find(name);
  if (entry != nullptr &&
      !(absl::SimpleAtoi(entry->value, &value) && value >= low && value <= high)) {
    Refuse(name, *entry, absl::StrCat("a whole number from ", low, " to ", high));
  }
}

void OptionFile::Take(const std::string& name, float& value, float low, float high) {
  const Entry* entry = Find(name);
  if (entry != nullptr &&
      !(absl::SimpleAtof(entry->value, &value) && value >= low && value <= high)) {
    Refuse(name, *entry, absl::StrCat("a number from ", low, " to ", high));
  }
}

void OptionFile::Take(const std::string& name, std::vector<int>& values, int low, int high) {
  const Entry* entry = Find(name);
  if (entry == nullptr) return;
  values.clear();
  for (const std::string_view piece :
       absl::StrSplit(entry->value, absl::ByAnyChar(":,"), absl::SkipWhitespace())) {
    int& value = values.emplace_back();
    if (absl::SimpleAtoi(piece, &value) && value >= low && value <= high) continue;
    Refuse(name, *entry, absl::StrCat("numbers from ", low, " to ", high, " with colons between"));
    return;
  }
}

std::vector<std::string> OptionFile::Drop(std::span<const std::string_view> names) {
  std::vector<std::string> dropped;
  for (auto& [name, entry] : entries_) {
    const auto covers = [&](std::string_view known) {
      return name == known || (known.ends_with('.') && name.starts_with(known));
    };
    if (entry.taken || std::ranges::none_of(names, covers)) continue;
    entry.taken = true;
    dropped.push_back(name);
  }
  return dropped;
}

absl::Status OptionFile::Check() const {
  std::vector<std::string> problems = problems_;
  for (const auto& [name, entry] : entries_) {
    if (entry.taken) continue;
    problems.push_back(
        absl::StrCat(entry.origin, ": --", name, " is not a known option; correct or remove it"));
  }
  if (problems.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrJoin(problems, "\n"));
}

}  // namespace parley::speech
