#include "synthesis/phrases.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/characters.h"

namespace parley::synthesis {
namespace {

// The encoder's run is the longest slice of work, and these two bound it.
constexpr size_t kMaxPassageBytes = 200;
constexpr size_t kMaxPhraseIds = 512;
// A digit takes about as long to say as this many letters.
constexpr double kDigitWeight = 5;

std::string Decomposed(std::string_view text) {
  std::string decomposed;
  icu::StringByteSink<std::string> sink(&decomposed);
  UErrorCode error = U_ZERO_ERROR;
  icu::Normalizer2::getNFDInstance(error)->normalizeUTF8(0, text, sink, nullptr, error);
  return decomposed;
}

void Append(const std::vector<int64_t>& more, std::vector<int64_t>& ids) {
  ids.insert(ids.end(), more.begin(), more.end());
}

// Phonemes that the voice lacks are left out.
std::vector<int64_t> IdsOf(const VoiceConfig& voice, std::string_view phonemes) {
  std::vector<int64_t> ids;
  while (!phonemes.empty()) {
    size_t size = 0;
    NextCharacter(phonemes, size);
    const auto cluster = std::ranges::find_if(
        voice.clusters, [&](const std::string& each) { return phonemes.starts_with(each); });
    if (cluster != voice.clusters.end()) size = cluster->size();
    if (const auto found = voice.ids.find(phonemes.substr(0, size)); found != voice.ids.end()) {
      Append(found->second, ids);
      Append(voice.ids.at("_"), ids);
    }
    phonemes.remove_prefix(size);
  }
  return ids;
}

struct WrittenWord {
  size_t end = 0;
  double weight = 0;  // of the clause up to here
};

std::vector<WrittenWord> WrittenWords(std::string_view clause) {
  std::vector<WrittenWord> words;
  double weight = 0;
  for (size_t at = 0; at < clause.size();) {
    const size_t begin = at;
    const UChar32 character = NextCharacter(clause, at);
    const bool breaks =
        u_isUWhiteSpace(character) || u_hasBinaryProperty(character, UCHAR_IDEOGRAPHIC);
    if (breaks && weight > (words.empty() ? 0 : words.back().weight)) {
      words.push_back({begin, weight});
    }
    weight += u_isdigit(character) ? kDigitWeight : u_isalpha(character);
  }
  if (!words.empty() && weight == words.back().weight) words.pop_back();
  words.push_back({clause.size(), weight});
  return words;
}

// For each spoken word, how much of the clause has been said by its end. Numbers become several
// words and "of the" becomes one, and then it goes by the share of the clause.
std::vector<size_t> Align(std::string_view clause, std::span<const std::vector<int64_t>> spoken) {
  const std::vector<WrittenWord> written = WrittenWords(clause);
  double total = 0;
  for (const auto& ids : spoken) total += static_cast<double>(ids.size());
  std::vector<size_t> ends;
  for (double said = 0; const auto& ids : spoken) {
    said += static_cast<double>(ids.size());
    size_t count = ends.size() + 1;
    if (written.size() != spoken.size()) {
      count = std::ranges::count_if(written, [&](const WrittenWord& word) {
        return word.weight <= said / total * written.back().weight;
      });
    }
    ends.push_back(count == 0 ? 0 : written[count - 1].end);
  }
  return ends;
}

}  // namespace

Passage Passage::Take(std::string_view text, bool last) {
  Passage passage;
  size_t bytes = 0;
  while (const auto clause = FirstClause(text.substr(bytes), last)) {
    if (bytes > 0 && bytes + clause->bytes > kMaxPassageBytes) break;
    bytes += passage.clauses.emplace_back(*clause).bytes;
    if (clause->ends_sentence) break;
  }
  passage.text = text.substr(0, bytes);
  return passage;
}

std::vector<std::string> Passage::Lines() const {
  std::vector<std::string> lines;
  for (size_t at = 0; const Clause& clause : clauses) {
    const std::string_view line = std::string_view(text).substr(at, clause.bytes);
    at += clause.bytes;
    // Punctuation before any word would be read by its name. The dot of ".5" should be.
    size_t start = std::min(line.find_first_not_of(" \t\r\n,;:.?!"), line.size());
    if (start > 0 && start < line.size() && absl::ascii_isdigit(line[start])) --start;
    lines.emplace_back(line.substr(start));
  }
  return lines;
}

std::vector<Phrase> MakePhrases(const VoiceConfig& voice, const Passage& passage,
                                std::span<const std::string> phonemes) {
  const std::vector<int64_t> space = IdsOf(voice, " ");
  std::vector<Phrase> phrases;
  size_t offset = 0;
  char mark = 0;
  for (size_t i = 0; i < passage.clauses.size(); offset += passage.clauses[i++].bytes) {
    const Clause& clause = passage.clauses[i];
    std::vector<std::vector<int64_t>> words;
    for (const std::string_view word :
         absl::StrSplit(Decomposed(phonemes[i]), absl::ByAnyChar(" \n"))) {
      if (auto ids = IdsOf(voice, word); !ids.empty()) words.push_back(std::move(ids));
    }
    if (words.empty()) continue;
    const auto ends = Align(std::string_view(passage.text).substr(offset, clause.bytes), words);
    for (size_t w = 0; w < words.size(); ++w) {
      if (phrases.empty() || phrases.back().ids.size() + words[w].size() > kMaxPhraseIds) {
        phrases.push_back({voice.ids.at("^")});
        Append(voice.ids.at("_"), phrases.back().ids);
      } else {
        Append(space, phrases.back().ids);
      }
      Append(words[w], phrases.back().ids);
      phrases.back().words.push_back({phrases.back().ids.size(), offset + ends[w]});
    }
    // Letters come with their own punctuation.
    mark = voice.espeak_voice.empty() ? '\0' : clause.mark;
    if (mark != 0) Append(IdsOf(voice, {&mark, 1}), phrases.back().ids);
  }
  if (phrases.empty()) return phrases;
  if (mark == ',' || mark == ';' || mark == ':') Append(space, phrases.back().ids);
  for (Phrase& phrase : phrases) Append(voice.ids.at("$"), phrase.ids);
  phrases.back().ends_sentence = passage.clauses.back().ends_sentence;
  return phrases;
}

}  // namespace parley::synthesis
