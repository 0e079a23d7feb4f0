#pragma once

#include "absl/status/statusor.h"
#include "base/derived_file.h"
#include "speech/kaldi/import/model_spec.h"
#include "speech/kaldi/transitions.h"

namespace parley::speech {

// Reads and checks the OpenFst files, and returns their arrays in the order of GraphStore::Section.
absl::StatusOr<DerivedFile::Sections> ImportGraph(const GraphFiles& files,
                                                  const Transitions& transitions);

}  // namespace parley::speech
