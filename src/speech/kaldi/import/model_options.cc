#include "speech/kaldi/import/model_options.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "speech/kaldi/import/option_file.h"

namespace parley::speech {
namespace {

namespace fs = std::filesystem;

constexpr float kMaxBeam = 1000;
constexpr float kMaxScale = 100;

// Options that are accepted and ignored: they tune parts of Kaldi that Parley replaces.
constexpr auto kInapplicable = std::to_array<std::string_view>({
    // The CPU decoder and its tools
    "chunk-length",
    "computation.",
    "debug-computation",
    "delta",
    "determinize-lattice",
    "determinize-max-active",
    "determinize-max-delay",
    "determinize-min-chunk-size",
    "do-endpointing",
    "extra-left-context",
    "extra-right-context",
    "extra-right-context-final",
    "hash-ratio",
    "memory-pool-links-block-size",
    "memory-pool-tokens-block-size",
    "minimize",
    "num-threads-startup",
    "online",
    "optimization.",
    "phone-determinize",
    "print-args",
    "prune-interval",
    "verbose",
    "word-determinize",
    "word-symbol-table",
    // The CUDA pipeline
    "batch-drain-size",
    "cuda-cache-memory",
    "cuda-control-threads",
    "cuda-decoder-copy-threads",
    "cuda-memory-proportion",
    "cuda-use-tensor-cores",
    "cuda-use-tf32-compute",
    "cuda-worker-threads",
    "gpu-feature-extract",
    "max-batch-size",
    "max-outstanding-queue-length",
    "min-segment-length",
    "ntokens-pre-allocated",
    "num-channels",
    "reset-on-endpoint",
    "segment-length",
    "segment-overlap",
    "use-online-features",
    // I-vectors are estimated once a step, from all the frames so far
    "greedy-ivector-extractor",
    "ivector-period",
    "use-most-recent-ivector",
    // Results never list silence
    "print-silence",
});

absl::Status Close(OptionFile& options, const fs::path& path, ModelSpec& spec) {
  if (const std::vector<std::string> dropped = options.Drop(kInapplicable); !dropped.empty()) {
    spec.notes.push_back(absl::StrCat("these options", path.empty() ? "" : " in ", path.string(),
                                      " do not apply to Parley: --",
                                      absl::StrJoin(dropped, ", --")));
  }
  return options.Check();
}

bool LiesWithin(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

// Tries the path as written, then its ever shorter endings under the model's folder.
void TakePath(OptionFile& options, const std::string& name, const ModelRoot& root, fs::path& path) {
  std::string written;
  options.Take(name, written);
  if (written.empty()) return;
  path = written;
  const fs::path& folder = root.folder;
  std::vector<fs::path> places = {folder / path, path};
  const fs::path relative = path.relative_path();
  for (auto first = relative.begin(); first != relative.end(); ++first) {
    fs::path& place = places.emplace_back(folder);
    for (auto part = first; part != relative.end(); ++part) place /= *part;
  }
  places.push_back(folder / "conf" / path.filename());
  if (!root.confined_to.empty()) {
    std::erase_if(places,
                  [&](const fs::path& place) { return !LiesWithin(place, root.confined_to); });
    path = folder / "conf" / path.filename();  // for the error, if there is none
  }
  std::error_code ignored;
  const auto found = std::ranges::find_if(
      places, [&](const fs::path& place) { return fs::exists(place, ignored); });
  if (found != places.end()) path = *found;
}

absl::Status ReadIvectorOptions(const fs::path& path, const ModelRoot& root, ModelSpec& spec) {
  OptionFile options;
  PARLEY_RETURN_IF_ERROR(options.Read(path));
  IvectorSpec& files = spec.features.ivectors.emplace();
  for (const auto& [name, file] : {std::pair{"lda-matrix", &files.lda},
                                   {"global-cmvn-stats", &files.global_cmvn},
                                   {"cmvn-config", &files.cmvn_config},
                                   {"splice-config", &files.splice_config},
                                   {"diag-ubm", &files.ubm},
                                   {"ivector-extractor", &files.extractor}}) {
    TakePath(options, name, root, *file);
    if (file->empty()) {
      return Invalid(path.string(), " lacks --", name, "; add it, with the file's path");
    }
  }
  IvectorOptions& numbers = files.options;
  options.Take("online-cmvn-iextractor", numbers.normalized_statistics);
  options.Take("num-gselect", numbers.gaussians_per_frame, 1, 100);
  options.Take("min-post", numbers.min_posterior, 0, 0.5);
  options.Take("posterior-scale", numbers.posterior_scale, 1e-6, 1);
  options.Take("max-count", numbers.max_count, 0, kInfiniteCost);
  options.Take("max-remembered-frames", numbers.remembered_frames, 0, kInfiniteCost);
  options.Take("num-cg-iters", numbers.solver_iterations, 1, 1000);
  // Kaldi's scripts write this one into every such file.
  options.Drop(std::to_array<std::string_view>({"ivector-period"}));
  return Close(options, path, spec);
}

absl::Status TakeFeatureOptions(OptionFile& options, const ModelRoot& root, ModelSpec& spec) {
  FeatureSpec& features = spec.features;
  options.Take("feature-type", features.type);
  for (const std::string type : {"mfcc", "fbank", "plp"}) {
    fs::path unused;
    TakePath(options, type + "-config", root, type == features.type ? features.config : unused);
  }
  options.Take("add-pitch", features.pitch);
  TakePath(options, "online-pitch-config", root, features.pitch_config);
  TakePath(options, "cmvn-config", root, features.cmvn_config);
  fs::path statistics;
  TakePath(options, "global-cmvn-stats", root, statistics);
  if (!features.cmvn_config.empty()) {
    if (statistics.empty()) {
      return Invalid("--cmvn-config names ", features.cmvn_config.string(),
                     "; add --global-cmvn-stats too");
    }
    features.global_cmvn = statistics;
  }
  fs::path ivector_config;
  TakePath(options, "ivector-extraction-config", root, ivector_config);
  return ivector_config.empty() ? absl::OkStatus() : ReadIvectorOptions(ivector_config, root, spec);
}

void TakeSearchOptions(OptionFile& options, ModelSpec& spec) {
  options.Take("beam", spec.search.beam, 0.01, kMaxBeam);
  options.Take("lattice-beam", spec.search.lattice_beam, 0.01, kMaxBeam);
  options.Take("beam-delta", spec.search.beam_delta, 0.01, kMaxBeam);
  options.Take("max-active", spec.search.max_active, 1, INT32_MAX);
  options.Take("min-active", spec.search.min_active, 0, INT32_MAX);
  spec.search.min_active = std::min(spec.search.min_active, spec.search.max_active);
  options.Take("main-q-capacity", spec.queues.tokens, -1, QueueCapacities::kMost);
  options.Take("aux-q-capacity", spec.queues.candidates, -1, QueueCapacities::kMost);
  options.Take("max-mem", spec.finisher.max_determinization_bytes, 1 << 16, INT32_MAX);
  options.Take("acoustic-scale", spec.network.acoustic_scale, 1e-4, kMaxScale);
  options.Take("frame-subsampling-factor", spec.network.subsampling, 1, kMaxSubsampling);
  options.Take("frames-per-chunk", spec.network.frames_per_chunk, 1, 10000);
  options.Take("extra-left-context-initial", spec.network.extra_left_context, 0, 1000);
}

void TakeSilenceOptions(OptionFile& options, ModelSpec& spec) {
  // One list of silence phones serves both purposes, and the one for endpoints wins.
  options.Take("ivector-silence-weighting.silence-phones", spec.silence_phones, 1, INT32_MAX);
  options.Take("endpoint.silence-phones", spec.silence_phones, 1, INT32_MAX);
  options.Take("ivector-silence-weighting.silence-weight", spec.silence_weighting.silence_weight, 0,
               1);
  options.Take("ivector-silence-weighting.max-state-duration",
               spec.silence_weighting.max_state_frames, -1, INT32_MAX);
  int number = 0;
  for (EndpointRule& rule : spec.endpoints.rules) {
    const std::string prefix = absl::StrCat("endpoint.rule", ++number, ".");
    options.Take(prefix + "must-contain-nonsilence", rule.needs_speech);
    options.Take(prefix + "min-trailing-silence", rule.min_trailing_silence, 0, kInfiniteCost);
    options.Take(prefix + "max-relative-cost", rule.max_relative_cost, 0, kInfiniteCost);
    options.Take(prefix + "min-utterance-length", rule.min_utterance_length, 0, kInfiniteCost);
  }
}

}  // namespace

absl::Status ReadModelOptions(const fs::path& config, const ModelRoot& root,
                              const KaldiOptions& overrides, ModelSpec& spec) {
  OptionFile options;
  if (!config.empty()) PARLEY_RETURN_IF_ERROR(options.Read(config));
  for (const auto& [name, value] : overrides) options.Set(name, value, "the options given");
  PARLEY_RETURN_IF_ERROR(TakeFeatureOptions(options, root, spec));
  TakeSearchOptions(options, spec);
  TakeSilenceOptions(options, spec);
  return Close(options, config, spec);
}

absl::Status ReadPostprocessorOptions(const fs::path& path, const ModelRoot& root,
                                      ModelSpec& spec) {
  OptionFile options;
  PARLEY_RETURN_IF_ERROR(options.Read(path));
  FinisherOptions& finisher = spec.finisher;
  TakePath(options, "word-boundary-rxfilename", root, spec.word_boundaries);
  options.Take("lm-scale", finisher.lm_scale, 0, kMaxScale);
  options.Take("acoustic-scale", finisher.acoustic_scale, 0, kMaxScale);
  options.Take("acoustic2lm-scale", finisher.acoustic_to_lm_scale, -kMaxScale, kMaxScale);
  options.Take("lm2acoustic-scale", finisher.lm_to_acoustic_scale, -kMaxScale, kMaxScale);
  options.Take("word-ins-penalty", finisher.word_penalty, -kMaxBeam, kMaxBeam);
  options.Take("max-expand", finisher.max_expand, 0, 1000);
  options.Take("reorder", finisher.reorder);
  options.Take("silence-label", finisher.silence_label, 0, INT32_MAX);
  options.Take("partial-word-label", finisher.partial_word_label, 0, INT32_MAX);
  options.Take("decode-mbr", finisher.decode_mbr);
  return Close(options, path, spec);
}

}  // namespace parley::speech
