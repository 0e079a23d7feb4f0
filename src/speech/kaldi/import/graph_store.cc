#include "speech/kaldi/import/graph_store.h"

#include "base/status_macros.h"
#include "speech/kaldi/import/graph_import.h"
#include "speech/kaldi/search/composed_graph.h"
#include "speech/kaldi/search/static_graph.h"

namespace parley::speech {

absl::StatusOr<GraphStore> GraphStore::Open(const ModelSpec& spec, const Transitions& transitions,
                                            const std::filesystem::path& cache_dir,
                                            size_t cache_bytes) {
  const GraphFiles& files = spec.graph;
  // The acoustic model is a source because arcs hold its pdfs.
  const DerivedFile::Recipe recipe{cache_dir / "derived",
                                   "graph",
                                   kVersion,
                                   {spec.acoustic_model, files.whole, files.lexicon, files.grammar,
                                    files.disambiguation, files.words}};
  GraphStore store;
  PARLEY_ASSIGN_OR_RETURN(store.file, DerivedFile::OpenOrBuild(
                                          recipe, [&] { return ImportGraph(files, transitions); }));
  const DerivedFile& file = store.file;
  const std::span<const char> letters = file.section<char>(kLetters);
  store.vocabulary = {{letters.data(), letters.size()},
                      file.section<uint32_t>(kWordStarts),
                      file.section<uint32_t>(kSortedWords)};
  if (files.lexicon.empty()) {
    store.graph = std::make_unique<StaticGraph>(file.section<uint32_t>(kStates));
    return store;
  }
  store.lexicon = {file.section<LexiconState>(kStates), file.section<LexiconArc>(kLexiconArcs),
                   file.section<WordRange>(kWordRanges)};
  store.grammar = {file.section<GrammarState>(kGrammarStates),
                   file.section<GrammarTarget>(kGrammarTargets),
                   file.section<GrammarArc>(kGrammarArcs), file.section<uint32_t>(kGrammarInputs),
                   file.section<double>(kGrammarMass)};
  store.graph = std::make_unique<ComposedGraph>(*store.lexicon, store.grammar, cache_bytes);
  return store;
}

}  // namespace parley::speech
