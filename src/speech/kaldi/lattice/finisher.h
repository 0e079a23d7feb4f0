// From a raw lattice to words: determinization, rescoring, word alignment and MBR, all by Kaldi.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "speech/kaldi/best_path.h"
#include "speech/kaldi/search/decoder.h"

namespace kaldi {
class TransitionModel;
}

namespace parley::speech {

// Empty paths turn a stage off.
struct RescoringFiles {
  std::filesystem::path old_model;  // G.fst, whose costs are taken out
  std::filesystem::path new_model;  // G.carpa, whose costs are put in
  std::filesystem::path rnnlm;      // a folder; it takes over half of the new model's weight
};

// The options of Kaldi's lattice tools.
struct FinisherOptions {
  float lattice_beam = 0;
  float search_acoustic_scale = 1;
  // Past this, determinization narrows its beam.
  int max_determinization_bytes = 20'000'000;
  RescoringFiles rescoring;

  float lm_scale = 1;
  float acoustic_scale = 1;
  float acoustic_to_lm_scale = 0;
  float lm_to_acoustic_scale = 0;
  float word_penalty = 0;
  float max_expand = 0;
  bool reorder = true;
  int silence_label = 0;
  int partial_word_label = 0;
  bool decode_mbr = true;
};

struct Hypothesis {
  std::vector<TimedWord> words;
  double score = 0;
};

struct FinishedUtterance {
  std::vector<TimedWord> words;
  std::vector<Hypothesis> alternatives;
  std::string lattice;
  // The lattice was too large or damaged, and only its best path was used.
  bool degraded = false;
};

struct FinishRequest {
  int alternatives = 0;
  bool lattice = false;
  bool rescore = true;
};

// Thread-safe.
class LatticeFinisher {
 public:
  static absl::StatusOr<std::unique_ptr<LatticeFinisher>> Create(
      std::shared_ptr<const kaldi::TransitionModel> model, const Transitions& transitions,
      const FinisherOptions& options);

  virtual ~LatticeFinisher() = default;
  virtual absl::StatusOr<FinishedUtterance> Finish(const RawLattice& raw,
                                                   const FinishRequest& request) const = 0;
};

// One lattice from those of consecutive utterances.
absl::StatusOr<std::string> JoinLattices(std::span<const std::string> lattices);

}  // namespace parley::speech
