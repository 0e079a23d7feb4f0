// Kaldi's option files, read into a ModelSpec.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "speech/kaldi/import/model_spec.h"

namespace parley::speech {

inline constexpr int kMaxSubsampling = 10;

// Where the files that options name are looked for.
struct ModelRoot {
  std::filesystem::path folder;
  std::filesystem::path confined_to;  // if set, they must lie within it
};

// Reads model.conf or online.conf (if `config` is not empty), with `overrides` on top. The files
// that it names are also sought in `root`, since models are often moved after they are made.
absl::Status ReadModelOptions(const std::filesystem::path& config, const ModelRoot& root,
                              const KaldiOptions& overrides, ModelSpec& spec);

// Reads the options of the lattice postprocessor in Kaldi's CUDA pipeline.
absl::Status ReadPostprocessorOptions(const std::filesystem::path& path, const ModelRoot& root,
                                      ModelSpec& spec);

}  // namespace parley::speech
