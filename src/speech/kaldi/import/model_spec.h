// Where a model's files are and how to run it, whichever layout it came in.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "parley/recognizer.h"
#include "speech/kaldi/best_path.h"
#include "speech/kaldi/endpoint.h"
#include "speech/kaldi/features/ivector.h"
#include "speech/kaldi/lattice/finisher.h"
#include "speech/kaldi/search/frame_search.h"

namespace parley::speech {

// In all of these, an empty path means that the model has no such file.

struct IvectorSpec {
  std::filesystem::path lda;
  std::filesystem::path global_cmvn;
  std::filesystem::path cmvn_config;
  std::filesystem::path splice_config;
  std::filesystem::path ubm;
  std::filesystem::path extractor;
  IvectorOptions options;
};

struct FeatureSpec {
  std::string type = "mfcc";  // or fbank, or plp
  std::filesystem::path config;
  bool pitch = false;
  std::filesystem::path pitch_config;
  std::filesystem::path global_cmvn;
  std::filesystem::path cmvn_config;
  std::optional<IvectorSpec> ivectors;
};

struct GraphFiles {
  std::filesystem::path whole;    // HCLG.fst, or else these three:
  std::filesystem::path lexicon;  // HCLr.fst
  std::filesystem::path grammar;  // Gr.fst
  std::filesystem::path disambiguation;
  std::filesystem::path words;  // used if the graph has no symbols of its own
};

struct NetworkOptions {
  // 0 means 1 and 3 for a chain model, and 0.1 and 1 for any other.
  float acoustic_scale = 0;
  int subsampling = 0;
  int frames_per_chunk = 20;
  int extra_left_context = 0;
};

struct ModelSpec {
  std::filesystem::path acoustic_model;
  std::filesystem::path word_boundaries;
  FeatureSpec features;
  GraphFiles graph;
  NetworkOptions network;
  SearchOptions search{.beam = 13, .lattice_beam = 6, .max_active = 7000};
  QueueCapacities queues;
  std::vector<int> silence_phones;
  EndpointRules endpoints;
  SilenceWeighting silence_weighting;
  FinisherOptions finisher;
  std::vector<std::string> notes;
};

using KaldiOptions = std::map<std::string, std::string>;

// `confined_to` is that of RecognizerOptions.
absl::StatusOr<ModelSpec> DescribeFolder(const std::filesystem::path& folder,
                                         const KaldiOptions& overrides,
                                         const std::filesystem::path& confined_to = {});
absl::StatusOr<ModelSpec> DescribeFiles(const KaldiFiles& files, const KaldiOptions& overrides,
                                        const std::filesystem::path& confined_to = {});

}  // namespace parley::speech
