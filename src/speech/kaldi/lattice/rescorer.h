#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "lat/kaldi-lattice.h"
#include "speech/kaldi/lattice/finisher.h"

namespace parley::speech {

// Replaces the graph's language model in a lattice with larger ones. Thread-safe.
class Rescorer {
 public:
  static absl::StatusOr<std::unique_ptr<Rescorer>> Load(const RescoringFiles& files);

  virtual ~Rescorer() = default;

  // Leaves the lattice as it is if the new models allow none of its paths. Throws as Kaldi does.
  virtual void Rescore(kaldi::CompactLattice& lattice) const = 0;
};

}  // namespace parley::speech
