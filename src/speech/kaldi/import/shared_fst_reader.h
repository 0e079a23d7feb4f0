// The one way to read an OpenFst graph.
#pragma once

#include <fst/fst.h>

#include <cstdint>
#include <filesystem>
#include <istream>
#include <memory>
#include <stdexcept>

#include "speech/kaldi/import/guard.h"

// Read finds a graph's type in a table that the header defines, and that OpenFst's libraries fill.
// A shared library that hides its symbols would get an empty table of its own. Declared like this,
// the function is not compiled here, and the copy in Kaldi's library is called.
template <>
fst::StdFst* fst::StdFst::Read(std::istream& strm, const fst::FstReadOptions& opts);

namespace parley::speech {

// Throws, as ReadWithKaldi expects. The stream itself must not throw: OpenFst is built without
// exceptions, and frees what it has read only if it returns.
inline std::unique_ptr<fst::StdFst> ReadFst(std::istream& in, const std::filesystem::path& path) {
  const auto require = [&](bool holds) {
    if (!holds || !in) throw std::runtime_error("it is not a whole OpenFst graph");
  };
  fst::FstHeader header;
  require(header.Read(in, path.string()));
  fst::FstReadOptions options(path.string(), &header);
  std::unique_ptr<fst::SymbolTable> inputs;
  std::unique_ptr<fst::SymbolTable> outputs;
  // An n-gram graph has three sizes after its symbols, which OpenFst uses even if they are cut off.
  if (header.FstType() == "ngram") {
    const auto read_symbols = [&](uint32_t flag, std::unique_ptr<fst::SymbolTable>& table) {
      if ((header.GetFlags() & flag) == 0) return;
      header.SetFlags(header.GetFlags() & ~flag);
      table.reset(fst::SymbolTable::Read(in, path.string()));
      require(table != nullptr);
    };
    read_symbols(fst::FstHeader::HAS_ISYMBOLS, inputs);
    read_symbols(fst::FstHeader::HAS_OSYMBOLS, outputs);
    options.isymbols = inputs.get();
    options.osymbols = outputs.get();
    require(BytesLeft(in) >= std::streamoff{3 * sizeof(uint64_t)});
  }
  std::unique_ptr<fst::StdFst> graph(fst::StdFst::Read(in, options));
  require(graph != nullptr);
  return graph;
}

}  // namespace parley::speech
