#include "speech/kaldi/lattice/rescorer.h"

#include <algorithm>
#include <optional>

#include "base/status_macros.h"
#include "fstext/deterministic-fst.h"
#include "lat/compose-lattice-pruned.h"
#include "lat/lattice-functions.h"
#include "lm/const-arpa-lm.h"
#include "rnnlm/rnnlm-lattice-rescoring.h"
#include "rnnlm/rnnlm-utils.h"
#include "speech/kaldi/import/guard.h"
#include "speech/kaldi/import/option_file.h"
#include "speech/kaldi/import/shared_fst_reader.h"

namespace parley::speech {
namespace {

constexpr float kRnnlmWeight = 0.5;
constexpr int kRnnlmHistory = 4;

// Follows back-off arcs only for words that a state lacks, and gives the negated cost. This is
// exact for the paths that an n-gram model defines, and needs no second determinization.
class OldModel {
 public:
  absl::Status Load(const std::filesystem::path& path) {
    return ReadWithKaldi(path, [&](std::istream& in) {
      const std::unique_ptr<fst::StdFst> model = ReadFst(in, path);
      if (model->Start() == fst::kNoStateId) throw std::runtime_error("the graph is empty");
      fst_ = *model;
      fst::Project(&fst_, fst::ProjectType::OUTPUT);  // turns the back-off symbol into epsilon
      fst::ArcSort(&fst_, fst::ILabelCompare<fst::StdArc>());
    });
  }

  void Subtract(kaldi::CompactLattice& lattice) const;

  int HighestWord() const {
    int highest = 0;
    for (int state = 0; state < fst_.NumStates(); ++state) {
      for (fst::ArcIterator<fst::StdVectorFst> arcs(fst_, state); !arcs.Done(); arcs.Next()) {
        highest = std::max(highest, arcs.Value().olabel);
      }
    }
    return highest;
  }

 private:
  fst::StdVectorFst fst_;
};

void Compose(fst::DeterministicOnDemandFst<fst::StdArc>& model, kaldi::CompactLattice& lattice) {
  kaldi::CompactLattice composed;
  kaldi::ComposeCompactLatticeDeterministic(lattice, &model, &composed);
  lattice = composed;
}

void OldModel::Subtract(kaldi::CompactLattice& lattice) const {
  fst::BackoffDeterministicOnDemandFst<fst::StdArc> model(fst_);
  fst::ScaleDeterministicOnDemandFst negated(-1, &model);
  Compose(negated, lattice);
}

struct Rnnlm {
  absl::Status Load(const std::filesystem::path& folder, int highest_word) {
    kaldi::Matrix<float> feature_embeddings;
    kaldi::SparseMatrix<float> word_features;
    PARLEY_RETURN_IF_ERROR(ReadKaldiObject(folder / "final.raw", network));
    PARLEY_RETURN_IF_ERROR(
        ReadKaldiObject(folder / "feat_embedding.final.mat", feature_embeddings));
    PARLEY_RETURN_IF_ERROR(ReadWithKaldi(folder / "word_feats.txt", [&](std::istream& in) {
      kaldi::rnnlm::ReadSparseWordFeatures(in, feature_embeddings.NumRows(), &word_features);
    }));
    if (word_features.NumRows() <= highest_word) {
      return Mismatch(folder / "word_feats.txt", "it lacks word " + std::to_string(highest_word));
    }
    PARLEY_RETURN_IF_ERROR(ReadKaldiOptions(folder / "special_symbol_opts.conf", options));
    return GuardKaldi("cannot use the language model in " + folder.string(), [&] {
      kaldi::Matrix<float> product(word_features.NumRows(), feature_embeddings.NumCols());
      product.AddSmatMat(1, word_features, kaldi::kNoTrans, feature_embeddings, 0);
      embeddings.Swap(&product);
      info.emplace(options, network, embeddings);
    });
  }

  kaldi::rnnlm::RnnlmComputeStateComputationOptions options;
  kaldi::nnet3::Nnet network;
  kaldi::CuMatrix<float> embeddings;
  std::optional<kaldi::rnnlm::RnnlmComputeStateInfo> info;
};

// As RequireWholeObject, for the older format of G.carpa, which has no tokens. It has four numbers
// and three arrays, with a byte before each number.
void RequireWholeOldNgrams(std::istream& in) {
  constexpr std::streamoff kNarrow = 1 + sizeof(int32_t);
  constexpr std::streamoff kWide = 1 + sizeof(int64_t);
  const std::streampos start = in.tellg();
  in.seekg(4 * kNarrow, std::ios::cur);
  for (const std::streamoff element : {kNarrow, kWide, kWide}) {
    int32_t count = 0;
    kaldi::ReadBasicType(in, true, &count);
    if (count < 0 || count * element > BytesLeft(in)) throw std::runtime_error("it ends too soon");
    in.seekg(count * element, std::ios::cur);
  }
  in.seekg(start);
}

struct KaldiRescorer final : Rescorer {
  void Rescore(kaldi::CompactLattice& lattice) const override {
    kaldi::CompactLattice rescored = lattice;
    old_model.Subtract(rescored);
    if (rescored.Start() == fst::kNoStateId) return;
    kaldi::ConstArpaLmDeterministicFst ngrams(new_model);
    Compose(ngrams, rescored);
    if (rescored.Start() == fst::kNoStateId) return;
    lattice = rescored;
    if (!rnnlm.info) return;

    kaldi::rnnlm::KaldiRnnlmDeterministicFst neural(kRnnlmHistory, *rnnlm.info);
    fst::ScaleDeterministicOnDemandFst added(kRnnlmWeight, &neural);
    fst::ScaleDeterministicOnDemandFst removed(-kRnnlmWeight, &ngrams);
    fst::ComposeDeterministicOnDemandFst<fst::StdArc> exchange(&removed, &added);
    kaldi::ComposeLatticePrunedOptions limits;
    limits.lattice_compose_beam = 3;
    limits.max_arcs = 3000;
    kaldi::TopSortCompactLatticeIfNeeded(&lattice);
    rescored.DeleteStates();
    kaldi::ComposeCompactLatticePruned(limits, lattice, &exchange, &rescored);
    if (rescored.Start() != fst::kNoStateId) lattice = rescored;
  }

  OldModel old_model;
  kaldi::ConstArpaLm new_model;
  Rnnlm rnnlm;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Rescorer>> Rescorer::Load(const RescoringFiles& files) {
  auto rescorer = std::make_unique<KaldiRescorer>();
  PARLEY_RETURN_IF_ERROR(rescorer->old_model.Load(files.old_model));
  PARLEY_RETURN_IF_ERROR(ReadWithKaldi(files.new_model, [&](std::istream& in) {
    const bool binary = ReadKaldiHeader(in);
    (binary && in.peek() == sizeof(int32_t) ? RequireWholeOldNgrams : RequireWholeObject)(in);
    rescorer->new_model.Read(in, binary);
  }));
  if (!files.rnnlm.empty()) {
    PARLEY_RETURN_IF_ERROR(rescorer->rnnlm.Load(files.rnnlm, rescorer->old_model.HighestWord()));
  }
  return rescorer;
}

}  // namespace parley::speech
