#include "cli/common/word_errors.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_split.h"

namespace parley::cli {
namespace {

constexpr uint64_t kEdit = uint64_t{1} << 32;

// NFKC with case folding, so that accented and full-width letters have one form.
icu::UnicodeString CaseFolded(std::string_view text) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* folder = icu::Normalizer2::getNFKCCasefoldInstance(error);
  if (folder == nullptr) throw std::runtime_error("cannot load the Unicode tables of ICU");
  return folder->normalize(icu::UnicodeString::fromUTF8(text), error);
}

bool IsNoiseTag(std::string_view word) {
  return (word.starts_with('<') && word.ends_with('>')) ||
         (word.starts_with('[') && word.ends_with(']'));
}

}  // namespace

std::vector<std::string> NormalizedWords(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view token : absl::StrSplit(text, absl::ByAnyChar(" \t\n"))) {
    if (IsNoiseTag(token)) continue;
    const icu::UnicodeString folded = CaseFolded(token).append(u' ');
    icu::UnicodeString word;
    for (int32_t i = 0; i < folded.length(); i = folded.moveIndex32(i, 1)) {
      const UChar32 c = folded.char32At(i);
      const bool apostrophe = c == u'\'' || c == u'\u2019';
      if (apostrophe && !word.isEmpty() && u_isalpha(folded.char32At(i + 1))) {
        word.append(u'\'');
      } else if (!u_ispunct(c) && !u_isUWhiteSpace(c)) {
        word.append(c);
      } else if (!word.isEmpty()) {
        word.toUTF8String(words.emplace_back());
        word.remove();
      }
    }
  }
  return words;
}

WordErrors& WordErrors::operator+=(const WordErrors& other) {
  words += other.words;
  substitutions += other.substitutions;
  deletions += other.deletions;
  insertions += other.insertions;
  return *this;
}

WordAligner::WordAligner(std::string_view reference) : costs_{0} {
  for (const std::string& word : NormalizedWords(reference)) {
    reference_.push_back(ids_.emplace(word, ids_.size()).first->second);
    costs_.push_back(costs_.back() + kEdit);
  }
}

void WordAligner::Add(std::string_view text) {
  for (const std::string& word : NormalizedWords(text)) {
    const auto found = ids_.find(word);
    const int id = found == ids_.end() ? -1 : found->second;
    uint64_t diagonal = std::exchange(costs_[0], costs_[0] + kEdit);
    for (size_t i = 0; i < reference_.size(); ++i) {
      const uint64_t paired = diagonal + (reference_[i] == id ? 0 : kEdit + 1);
      diagonal = costs_[i + 1];
      costs_[i + 1] = std::min(paired, std::min(diagonal, costs_[i]) + kEdit);
    }
    ++hypothesis_words_;
  }
}

WordErrors WordAligner::errors() const {
  const int64_t words = std::ssize(reference_);
  const int64_t substitutions = costs_.back() % kEdit;
  const int64_t unpaired = costs_.back() / kEdit - substitutions;
  const int64_t deletions = (unpaired + words - hypothesis_words_) / 2;
  return {words, substitutions, deletions, unpaired - deletions};
}

}  // namespace parley::cli
