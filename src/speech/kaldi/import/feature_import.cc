#include "speech/kaldi/import/feature_import.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "feat/online-feature.h"
#include "feat/pitch-functions.h"
#include "media/resampler.h"
#include "speech/kaldi/import/guard.h"
#include "speech/kaldi/import/kaldi_features.h"
#include "speech/kaldi/import/matrix_rows.h"
#include "speech/kaldi/import/option_file.h"

namespace parley::speech {
namespace {

using Projection = std::vector<std::vector<float>>;

struct PitchOptions {
  kaldi::PitchExtractionOptions extraction;
  kaldi::ProcessPitchOptions processing;
};

std::vector<float> Unit(int size, int index) {
  std::vector<float> row(size);
  row[index] = 1;
  return row;
}

// Each of these sets what is special to a kind of feature, and returns its rows of the projection.
Projection Specialize(const kaldi::MfccOptions& mfcc, SpectrumOptions& /*spectrum*/) {
  const int bins = mfcc.mel_opts.num_bins;
  kaldi::Matrix<float> dct(bins, bins);
  kaldi::ComputeDctMatrix(&dct);
  kaldi::Vector<float> lifter(mfcc.num_ceps);
  lifter.Set(1);
  if (mfcc.cepstral_lifter != 0) kaldi::ComputeLifterCoeffs(mfcc.cepstral_lifter, &lifter);
  if (mfcc.htk_compat) lifter(0) *= std::numbers::sqrt2_v<float>;
  Projection rows;
  for (int i = 0; i < mfcc.num_ceps; ++i) {
    dct.Row(i).Scale(lifter(i));
    rows.push_back(ToVector(dct.Row(i)));
    rows.back().push_back(0);
  }
  if (mfcc.use_energy) rows[0] = Unit(bins + 1, bins);
  if (mfcc.htk_compat) std::ranges::rotate(rows, rows.begin() + 1);
  return rows;
}

Projection Specialize(const kaldi::FbankOptions& fbank, SpectrumOptions& spectrum) {
  spectrum.use_power = fbank.use_power;
  spectrum.use_log = fbank.use_log_fbank;
  const int bins = fbank.mel_opts.num_bins;
  Projection rows(bins);
  for (int i = 0; i < bins; ++i) rows[i] = Unit(bins + 1, i);
  if (fbank.use_energy)
    rows.insert(fbank.htk_compat ? rows.end() : rows.begin(), Unit(bins + 1, bins));
  return rows;
}

// PLP is no linear function of the filters.
Projection Specialize(const kaldi::PlpOptions& /*plp*/, SpectrumOptions& /*spectrum*/) {
  return {};
}

template <typename Options>
std::optional<Spectrum> MakeSpectrum(const Options& options) {
  const kaldi::FrameExtractionOptions& frame = options.frame_opts;
  SpectrumOptions spectrum{.window = ToVector(kaldi::FeatureWindowFunction(frame).window),
                           .fft_size = frame.PaddedWindowSize(),
                           .dither = frame.dither,
                           .remove_dc = frame.remove_dc_offset,
                           .preemphasis = frame.preemph_coeff,
                           .raw_energy = options.raw_energy,
                           .energy_floor = options.energy_floor};
  const kaldi::MelBanks banks(options.mel_opts, frame, 1);
  for (const auto& [first_bin, weights] : banks.GetBins()) {
    spectrum.filters.push_back({first_bin, ToVector(weights)});
  }
  for (const std::vector<float>& row : Specialize(options, spectrum)) {
    spectrum.projection.insert(spectrum.projection.end(), row.begin(), row.end());
  }
  if (spectrum.projection.empty() || !std::has_single_bit<unsigned>(spectrum.fft_size)) {
    return std::nullopt;
  }
  return Spectrum(std::move(spectrum));
}

template <typename Feature, typename Options>
KaldiFeatureChain MakeChain(Options options, std::optional<PitchOptions> pitch) {
  options.frame_opts.dither = 0;
  KaldiFeatureChain chain;
  auto base = std::make_unique<Feature>(options);
  chain.inputs = {base.get()};
  chain.outputs = {base.get()};
  chain.owned.push_back(std::move(base));
  if (!pitch) return chain;
  pitch->processing.delta_pitch_noise_stddev = 0;
  auto tracker = std::make_unique<kaldi::OnlinePitchFeature>(pitch->extraction);
  auto processed = std::make_unique<kaldi::OnlineProcessPitch>(pitch->processing, tracker.get());
  chain.inputs.push_back(tracker.get());
  chain.outputs.push_back(processed.get());
  chain.owned.push_back(std::move(tracker));
  chain.owned.push_back(std::move(processed));
  return chain;
}

void CheckFraming(const FeatureModel& model) {
  const Framing& framing = model.framing;
  if (model.sample_rate < media::kMinSampleRate || model.sample_rate > media::kMaxSampleRate ||
      framing.shift < 1 || framing.length < std::max(4, framing.shift) ||
      framing.length > kMaxFrameSamples) {
    throw std::runtime_error(
        absl::StrCat("frames of ", framing.length, " samples every ", framing.shift, " at ",
                     model.sample_rate, " Hz; use a rate of at least ", media::kMinSampleRate,
                     " and frames of 4 to ", kMaxFrameSamples, " samples with no gaps"));
  }
}

// Kaldi would allocate any number of bins, and would overflow on the others.
void CheckRanges(const kaldi::FrameExtractionOptions& frame, const kaldi::MelBanksOptions& mel) {
  const auto check = [](std::string_view name, double value, double high) {
    if (value >= 0 && value <= high) return;
    throw std::runtime_error(absl::StrCat("--", name, " is ", value, "; use 0 to ", high));
  };
  check("num-mel-bins", mel.num_bins, 1024);
  check("sample-frequency", frame.samp_freq, media::kMaxSampleRate);
  check("frame-length", frame.frame_length_ms, 60'000);
  check("frame-shift", frame.frame_shift_ms, 60'000);
  check("dither", frame.dither, 32768);
  check("preemphasis-coefficient", frame.preemph_coeff, 1);
}

// Returns the width of the features without pitch.
template <typename Feature, typename Options>
absl::StatusOr<int> ImportSource(const FeatureSpec& spec, FeatureModel& model) {
  Options options;
  PARLEY_RETURN_IF_ERROR(ReadKaldiOptions(spec.config, options));
  std::optional<PitchOptions> pitch;
  if (spec.pitch) {
    pitch.emplace();
    PARLEY_RETURN_IF_ERROR(
        ReadKaldiOptions(spec.pitch_config, pitch->extraction, pitch->processing));
    if (pitch->extraction.samp_freq != options.frame_opts.samp_freq) {
      return Mismatch(spec.pitch_config, "its --sample-frequency is not that of the features");
    }
  }
  int base_dim = 0;
  PARLEY_RETURN_IF_ERROR(GuardKaldi("cannot use the options in " + spec.config.string(), [&] {
    const kaldi::FrameExtractionOptions& frame = options.frame_opts;
    CheckRanges(frame, options.mel_opts);
    model.sample_rate = static_cast<int>(frame.samp_freq);
    model.framing = {frame.WindowSize(), frame.WindowShift(), frame.snip_edges};
    CheckFraming(model);
    const auto new_chain = [=] { return MakeChain<Feature>(options, pitch); };
    const KaldiFeatureChain chain = new_chain();  // Kaldi checks the options here
    base_dim = chain.outputs.front()->Dim();
    for (const auto* output : chain.outputs) model.dim += output->Dim();
    if (!pitch) model.spectrum = MakeSpectrum(options);
    if (model.spectrum) {
      model.new_source = std::bind_front(MakeFramer, model.framing, model.dim);
    } else {
      model.new_source = std::bind_front(MakeKaldiFeatureSource, new_chain, model.sample_rate,
                                         model.framing.shift, frame.dither);
    }
  }));
  return base_dim;
}

absl::StatusOr<int> ImportSourceOfType(const FeatureSpec& spec, FeatureModel& model) {
  if (spec.type == "mfcc") return ImportSource<kaldi::OnlineMfcc, kaldi::MfccOptions>(spec, model);
  if (spec.type == "fbank")
    return ImportSource<kaldi::OnlineFbank, kaldi::FbankOptions>(spec, model);
  if (spec.type == "plp") return ImportSource<kaldi::OnlinePlp, kaldi::PlpOptions>(spec, model);
  return Invalid("--feature-type is '", spec.type, "'; use mfcc, fbank or plp");
}

}  // namespace

absl::StatusOr<CmvnOptions> ImportCmvn(const std::filesystem::path& statistics,
                                       const std::filesystem::path& config, int dim) {
  CmvnOptions cmvn;
  OptionFile options;
  if (!config.empty()) PARLEY_RETURN_IF_ERROR(options.Read(config));
  options.Take("cmn-window", cmvn.window, 1, 100'000);
  options.Take("global-frames", cmvn.global_frames, 0, INT32_MAX);
  options.Take("norm-means", cmvn.means);
  options.Take("norm-vars", cmvn.variances);
  options.Take("skip-dims", cmvn.skipped_dims, 0, dim - 1);
  // A stream's window runs on across its utterances, so it needs no speaker statistics.
  options.Drop(std::to_array<std::string_view>({"speaker-frames"}));
  PARLEY_RETURN_IF_ERROR(options.Check());

  kaldi::Matrix<double> sums;
  PARLEY_RETURN_IF_ERROR(ReadKaldiObject(statistics, sums));
  if (sums.NumRows() != 2 || sums.NumCols() != dim + 1 || !(sums(0, dim) > 0)) {
    return Mismatch(statistics, absl::StrCat("it does not hold statistics of ", dim, " features"));
  }
  for (int i = 0; i < dim; ++i) {
    cmvn.global_means.push_back(sums(0, i) / sums(0, dim));
    cmvn.global_squares.push_back(sums(1, i) / sums(0, dim));
  }
  return cmvn;
}

absl::StatusOr<FeatureModel> ImportFeatures(const FeatureSpec& spec, const nn::Device& device) {
  FeatureModel model;
  PARLEY_ASSIGN_OR_RETURN(const int base_dim, ImportSourceOfType(spec, model));
  if (!spec.global_cmvn.empty()) {
    PARLEY_ASSIGN_OR_RETURN(model.cmvn, ImportCmvn(spec.global_cmvn, spec.cmvn_config, model.dim));
  }
  if (spec.ivectors) {
    PARLEY_ASSIGN_OR_RETURN(model.ivectors, ImportIvectors(*spec.ivectors, base_dim, device));
  }
  return model;
}

}  // namespace parley::speech
