// The one way to read an OpenFst graph.
#pragma once

#include <fst/fst.h>

#include <filesystem>
#include <istream>
#include <memory>
#include <stdexcept>

// Read finds a graph's type in a table that the header defines, and that OpenFst's libraries fill.
// A shared library that hides its symbols would get an empty table of its own. Declared like this,
// the function is not compiled here, and the copy in Kaldi's library is called.
template <>
fst::StdFst* fst::StdFst::Read(std::istream& strm, const fst::FstReadOptions& opts);

namespace parley::speech {

// Throws, as ReadWithKaldi expects.
inline std::unique_ptr<fst::StdFst> ReadFst(std::istream& in, const std::filesystem::path& path) {
  constexpr const char* kNotWhole = "it is not a whole OpenFst graph";
  // After a short read, OpenFst would go on with sizes that were never set.
  in.exceptions(std::ios::failbit);
  try {
    std::unique_ptr<fst::StdFst> graph(fst::StdFst::Read(in, fst::FstReadOptions(path.string())));
    if (graph == nullptr) throw std::runtime_error(kNotWhole);
    return graph;
  } catch (const std::ios::failure&) {
    throw std::runtime_error(kNotWhole);
  }
}

}  // namespace parley::speech
