#include "speech/kaldi/import/word_import.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "speech/kaldi/import/guard.h"
#include "speech/kaldi/search/graph.h"

namespace parley::speech {

absl::Status WordList::ReadText() {
  PARLEY_ASSIGN_OR_RETURN(const std::vector<TextLine> lines, ReadTextLines(source_, 1 << 30));
  for (const TextLine& line : lines) {
    const std::vector<std::string_view> fields =
        absl::StrSplit(line.text, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    int64_t id = 0;
    if (fields.size() != 2 || !absl::SimpleAtoi(fields[1], &id)) {
      return Invalid(source_.string(), " line ", line.number, ": write a word and its number");
    }
    PARLEY_RETURN_IF_ERROR(Add(id, std::string(fields[0])));
  }
  return absl::OkStatus();
}

absl::Status WordList::Add(int64_t id, std::string word) {
  constexpr int64_t kLimit = int64_t{1} << ArcLabels::kWordBits;
  if (id < 0 || id >= kLimit) {
    return Invalid(source_.string(), " numbers a word ", id, "; use numbers from 0 to ",
                   kLimit - 1);
  }
  if (std::ssize(words_) <= id) words_.resize(id + 1);
  words_[id] = std::move(word);
  return absl::OkStatus();
}

absl::Status WordList::Check(int64_t id) const {
  if (id == 0 || (id > 0 && id < std::ssize(words_) && !words_[id].empty()))
    return absl::OkStatus();
  return Mismatch(source_, absl::StrCat("it lacks word ", id, ", which the graph uses"));
}

DerivedFile::Sections WordList::Pack() const {
  std::vector<char> letters;
  std::vector<uint32_t> starts = {0};
  std::vector<uint32_t> sorted;
  for (uint32_t id = 0; id < words_.size(); ++id) {
    letters.insert(letters.end(), words_[id].begin(), words_[id].end());
    starts.push_back(letters.size());
    if (id != 0 && !words_[id].empty()) sorted.push_back(id);
  }
  std::ranges::sort(sorted, {}, [&](uint32_t id) -> const std::string& { return words_[id]; });
  using Section = DerivedFile::Section;
  return {Section::Of(std::move(letters)), Section::Of(std::move(starts)),
          Section::Of(std::move(sorted))};
}

}  // namespace parley::speech
