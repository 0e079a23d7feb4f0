#include "speech/kaldi/phrase_cache.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "parley/recognizer.h"
#include "speech/kaldi/search/composed_graph.h"

namespace parley::speech {
namespace {

constexpr size_t kPhraseGraphCacheBytes = size_t{8} << 20;
constexpr size_t kMaxWordsInError = 20;

using WordIds = std::vector<uint32_t>;

// Looks words up, and gathers what is wrong with a whole list for one error.
class WordLookup {
 public:
  WordLookup(const Vocabulary& vocabulary, std::string_view list)
      : vocabulary_(vocabulary), list_(list) {}

  WordIds IdsOf(std::string_view phrase) {
    WordIds ids;
    for (const std::string_view word :
         absl::StrSplit(phrase, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())) {
      if (++words_ > PhraseCache::kMaxWords) break;
      uint32_t id = vocabulary_.Find(word);
      if (id == 0) id = vocabulary_.Find(absl::AsciiStrToLower(word));
      if (id == 0) id = vocabulary_.Find(absl::AsciiStrToUpper(word));
      if (id == 0) Refuse(word);
      ids.push_back(id);
    }
    return ids;
  }

  void Refuse(std::string_view word) {
    if (unknown_.size() < kMaxWordsInError)
      unknown_.emplace(word.size() > 100 ? "(a very long word)" : word);
  }

  absl::Status Check() const {
    if (words_ == 0 || words_ > PhraseCache::kMaxWords) {
      return Invalid("'", list_, "' has ", words_ == 0 ? "no" : "too many", " words; give 1 to ",
                     PhraseCache::kMaxWords);
    }
    if (unknown_.empty()) return absl::OkStatus();
    return Invalid(
        "'", list_, "' has words that the model does not know: ", absl::StrJoin(unknown_, ", "),
        "; remove them, or write them as the model does (numbers in words, no punctuation)");
  }

 private:
  const Vocabulary& vocabulary_;
  std::string_view list_;
  size_t words_ = 0;
  std::set<std::string> unknown_;
};

struct PhraseGraph {
  PhraseGraph(const Lexicon& lexicon, GrammarBuilder built)
      : grammar(std::move(built)), graph(lexicon, grammar.grammar(), kPhraseGraphCacheBytes) {}

  GrammarBuilder grammar;
  ComposedGraph graph;
};

// The lexicon's number for each word, or 0. It numbers them in its own way, which the model's
// grammar records for the words that it uses.
std::vector<uint32_t> LexiconInputs(const GraphStore& store) {
  std::vector<uint32_t> inputs(store.vocabulary.starts.size() - 1);
  bool same_numbers = true;
  for (const GrammarTarget& target : store.grammar.targets) {
    if (target.word == 0) continue;
    inputs[target.word] = target.input;
    same_numbers = same_numbers && target.input == target.word;
  }
  if (!same_numbers) return inputs;

  // The word table has the lexicon's numbers, so words that the grammar lacks work too, as "[unk]"
  // must. Kaldi's disambiguation symbols, such as "#0", are no words.
  for (const WordRange& range : store.lexicon->ranges(0)) {
    for (uint32_t id = range.begin; id < range.end && id < inputs.size(); ++id) {
      if (!store.vocabulary.Word(id).starts_with('#')) inputs[id] = id;
    }
  }
  return inputs;
}

absl::StatusOr<std::shared_ptr<const Graph>> CompileGraph(const GraphStore& store,
                                                          const std::vector<std::string>& phrases) {
  if (!store.lexicon) {
    return absl::InvalidArgumentError(
        "'phrases' needs a model with a lookahead graph (HCLr.fst and Gr.fst), and this one has a "
        "static HCLG.fst; use 'boost' to favour phrases, or another model");
  }
  const std::vector<uint32_t> inputs = LexiconInputs(store);

  WordLookup lookup(store.vocabulary, "phrases");
  std::vector<std::vector<GrammarTarget>> found;
  for (const std::string& phrase : phrases) {
    std::vector<GrammarTarget> words;
    for (const uint32_t id : lookup.IdsOf(phrase)) {
      if (id != 0 && inputs[id] == 0) lookup.Refuse(store.vocabulary.Word(id));
      words.push_back({.input = inputs[id], .word = id});
    }
    if (!words.empty()) found.push_back(std::move(words));
  }
  PARLEY_RETURN_IF_ERROR(lookup.Check());
  const auto compiled = std::make_shared<PhraseGraph>(*store.lexicon, PhraseGrammar(found));
  return std::shared_ptr<const Graph>(compiled, &compiled->graph);
}

absl::StatusOr<std::shared_ptr<const Booster>> CompileBooster(
    const Vocabulary& vocabulary, const std::map<std::string, float>& phrases) {
  WordLookup lookup(vocabulary, "boost");
  std::vector<Booster::Phrase> found;
  for (const auto& [phrase, weight] : phrases) {
    if (WordIds words = lookup.IdsOf(phrase); !words.empty()) {
      found.push_back({std::move(words), weight});
    }
  }
  PARLEY_RETURN_IF_ERROR(lookup.Check());
  return std::make_shared<const Booster>(found);
}

}  // namespace

template <typename Key, typename Value, typename Compile>
absl::StatusOr<std::shared_ptr<const Value>> PhraseCache::Get(Recent<Key, Value>& recent,
                                                              const Key& key, Compile compile) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(recent, key, &Recent<Key, Value>::value_type::first);
    if (found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
      return found->second;
    }
  }
  PARLEY_ASSIGN_OR_RETURN(std::shared_ptr<const Value> compiled, compile());
  const std::scoped_lock lock(mutex_);
  recent.emplace_front(key, compiled);
  if (recent.size() > kMaxSets) recent.pop_back();
  return compiled;
}

absl::StatusOr<std::shared_ptr<const Graph>> PhraseCache::Restrict(
    const std::vector<std::string>& phrases) {
  return Get(graphs_, phrases, [&] { return CompileGraph(store_, phrases); });
}

absl::StatusOr<std::shared_ptr<const Booster>> PhraseCache::Boost(
    const std::map<std::string, float>& phrases) {
  return Get(boosters_, phrases, [&] { return CompileBooster(store_.vocabulary, phrases); });
}

bool PhraseCache::Knows(std::string_view phrase) const {
  WordLookup lookup(store_.vocabulary, "");
  lookup.IdsOf(phrase);
  return lookup.Check().ok();
}

}  // namespace parley::speech
