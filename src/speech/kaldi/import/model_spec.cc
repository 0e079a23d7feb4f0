#include "speech/kaldi/import/model_spec.h"

#include <initializer_list>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/text_lines.h"
#include "speech/kaldi/import/model_options.h"

namespace parley::speech {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// The first of the paths that exists, or an empty one.
fs::path FirstOf(std::initializer_list<fs::path> paths) {
  for (const fs::path& path : paths) {
    if (Exists(path)) return path;
  }
  return {};
}

// Where neither kind of graph is there, an error will name HCLG.fst.
void FindGraph(const fs::path& folder, ModelSpec& spec) {
  if (Exists(folder / "HCLG.fst") || FirstOf({folder / "HCLr.fst", folder / "Gr.fst"}).empty()) {
    spec.graph.whole = folder / "HCLG.fst";
  } else {
    spec.graph.lexicon = folder / "HCLr.fst";
    spec.graph.grammar = folder / "Gr.fst";
    spec.graph.disambiguation = folder / "disambig_tid.int";
  }
  spec.graph.words = folder / "words.txt";
  spec.word_boundaries =
      FirstOf({folder / "phones/word_boundary.int", folder / "word_boundary.int"});
}

// As in Vosk, G.carpa and final.raw each turn a part on, whose other files are then required.
void FindRescoring(const fs::path& folder, ModelSpec& spec) {
  RescoringFiles files{folder / "rescore/G.fst", folder / "rescore/G.carpa", folder / "rnnlm"};
  const auto note_unused = [&](const fs::path& part, const char* lacking) {
    if (Exists(part))
      spec.notes.push_back(absl::StrCat(part.string(), " is not used without ", lacking));
  };
  if (!Exists(files.new_model)) {
    for (const fs::path& part : {files.old_model, files.rnnlm})
      note_unused(part, "rescore/G.carpa");
    return;
  }
  if (!Exists(files.rnnlm / "final.raw")) {
    note_unused(files.rnnlm, "rnnlm/final.raw");
    files.rnnlm.clear();
  }
  spec.finisher.rescoring = std::move(files);
}

// Kaldi's recipes record this beside final.mdl, and not in online.conf.
absl::Status ReadSubsampling(const fs::path& folder, ModelSpec& spec) {
  const fs::path path = folder / "frame_subsampling_factor";
  if (!Exists(path)) return absl::OkStatus();
  PARLEY_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, 1024));
  int& factor = spec.network.subsampling;
  if (absl::SimpleAtoi(text, &factor) && factor >= 1 && factor <= kMaxSubsampling) {
    return absl::OkStatus();
  }
  return Invalid(path.string(), " should hold one whole number from 1 to ", kMaxSubsampling);
}

// The two Vosk layouts differ in these three folders. The numbers are those that Vosk uses.
ModelSpec DescribeVosk(const fs::path& folder, const fs::path& am, const fs::path& conf,
                       const fs::path& graph) {
  ModelSpec spec{.acoustic_model = am / "final.mdl"};
  FeatureSpec& features = spec.features;
  if (!Exists(conf / "mfcc.conf") && Exists(conf / "fbank.conf")) features.type = "fbank";
  features.config = conf / (features.type + ".conf");
  features.pitch_config = FirstOf({conf / "pitch.conf"});
  features.pitch = !features.pitch_config.empty();
  features.global_cmvn = FirstOf({am / "global_cmvn.stats"});
  if (const fs::path from = folder / "ivector"; Exists(from / "final.ie")) {
    features.ivectors = {from / "final.mat",        from / "global_cmvn.stats",
                         from / "online_cmvn.conf", from / "splice.conf",
                         from / "final.dubm",       from / "final.ie",
                         {.max_count = 100}};
  }
  FindGraph(graph, spec);
  FindRescoring(folder, spec);
  spec.silence_weighting.silence_weight = 0.001F;
  spec.finisher.lm_scale = 0.9F;
  return spec;
}

}  // namespace

absl::StatusOr<ModelSpec> DescribeFolder(const fs::path& folder, const KaldiOptions& overrides,
                                         const fs::path& confined_to) {
  ModelSpec spec;
  fs::path config;
  const bool has_am = Exists(folder / "am/final.mdl") && Exists(folder / "conf/model.conf");
  const bool flat = Exists(folder / "final.mdl") && Exists(folder / "mfcc.conf");
  // A layout that lacks files gets an error that names one, unless the other layout is whole.
  if (has_am || (!flat && (Exists(folder / "am") || Exists(folder / "conf/model.conf")))) {
    spec = DescribeVosk(folder, folder / "am", folder / "conf", folder / "graph");
    config = folder / "conf/model.conf";
  } else if (Exists(folder / "conf/online.conf")) {
    spec.acoustic_model = folder / "final.mdl";
    FindGraph(Exists(folder / "graph") && !Exists(folder / "HCLG.fst") ? folder / "graph" : folder,
              spec);
    FindRescoring(folder, spec);
    PARLEY_RETURN_IF_ERROR(ReadSubsampling(folder, spec));
    config = folder / "conf/online.conf";
  } else if (!FirstOf({folder / "final.mdl", folder / "mfcc.conf"}).empty()) {
    spec = DescribeVosk(folder, folder, folder, folder);
    spec.silence_phones = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  } else {
    return absl::NotFoundError(absl::StrCat(
        folder.string(), " holds no speech model; name a folder with am/final.mdl (Vosk), ",
        "final.mdl and mfcc.conf (older Vosk), conf/online.conf (Kaldi) or Whisper's config.json"));
  }
  PARLEY_RETURN_IF_ERROR(ReadModelOptions(config, {folder, confined_to}, overrides, spec));
  return spec;
}

absl::StatusOr<ModelSpec> DescribeFiles(const KaldiFiles& files, const KaldiOptions& overrides,
                                        const fs::path& confined_to) {
  ModelSpec spec{.acoustic_model = files.acoustic_model,
                 .graph = {.whole = files.graph, .words = files.words}};
  const fs::path folder = files.acoustic_model.parent_path();
  PARLEY_RETURN_IF_ERROR(ReadSubsampling(folder, spec));
  PARLEY_RETURN_IF_ERROR(ReadModelOptions(files.config, {folder, confined_to}, overrides, spec));
  if (!files.postprocessor.empty()) {
    PARLEY_RETURN_IF_ERROR(
        ReadPostprocessorOptions(files.postprocessor, {folder, confined_to}, spec));
  }
  return spec;
}

}  // namespace parley::speech
