#include "speech/kaldi/model_spec.h"

#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "speech/kaldi/model_options.h"

namespace parley::speech {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// Empty if none exists.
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

void FindRescoring(const fs::path& folder, ModelSpec& spec) {
  if (!Exists(folder / "rescore/G.carpa")) return;
  spec.finisher.rescoring = {folder / "rescore/G.fst", folder / "rescore/G.carpa"};
  if (Exists(folder / "rnnlm/final.raw")) spec.finisher.rescoring.rnnlm = folder / "rnnlm";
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
  if (const fs::path from = folder / "ivector"; Exists(from)) {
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

absl::StatusOr<ModelSpec> DescribeFolder(const fs::path& folder, const KaldiOptions& overrides) {
  ModelSpec spec;
  fs::path config;
  if (Exists(folder / "am") || Exists(folder / "conf/model.conf")) {
    spec = DescribeVosk(folder, folder / "am", folder / "conf", folder / "graph");
    config = folder / "conf/model.conf";
  } else if (Exists(folder / "conf/online.conf")) {
    spec.acoustic_model = folder / "final.mdl";
    FindGraph(Exists(folder / "graph") && !Exists(folder / "HCLG.fst") ? folder / "graph" : folder,
              spec);
    FindRescoring(folder, spec);
    config = folder / "conf/online.conf";
  } else if (!FirstOf({folder / "final.mdl", folder / "mfcc.conf"}).empty()) {
    spec = DescribeVosk(folder, folder, folder, folder);
    spec.silence_phones = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  } else {
    return absl::NotFoundError(absl::StrCat(
        folder.string(), " holds no speech model; name a folder with am/final.mdl (Vosk), ",
        "final.mdl and mfcc.conf (older Vosk) or conf/online.conf (Kaldi)"));
  }
  PARLEY_RETURN_IF_ERROR(ReadModelOptions(config, folder, overrides, spec));
  return spec;
}

absl::StatusOr<ModelSpec> DescribeFiles(const KaldiFiles& files, const KaldiOptions& overrides) {
  ModelSpec spec{.acoustic_model = files.acoustic_model,
                 .graph = {.whole = files.graph, .words = files.words}};
  const fs::path folder = files.acoustic_model.parent_path();
  PARLEY_RETURN_IF_ERROR(ReadModelOptions(files.config, folder, overrides, spec));
  if (!files.postprocessor.empty()) {
    PARLEY_RETURN_IF_ERROR(ReadPostprocessorOptions(files.postprocessor, folder, spec));
  }
  return spec;
}

}  // namespace parley::speech
