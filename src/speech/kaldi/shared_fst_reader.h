// Include this before calling fst::StdFst::Read.
#pragma once

#include <fst/fst.h>

#include <istream>

// Read finds a graph's type in a table that the header defines, and that OpenFst's libraries fill.
// A shared library that hides its symbols would get an empty table of its own. Declared like this,
// the function is not compiled here, and the copy in Kaldi's library is called.
template <>
fst::StdFst* fst::StdFst::Read(std::istream& strm, const fst::FstReadOptions& opts);
