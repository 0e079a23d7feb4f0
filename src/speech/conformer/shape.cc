#include "speech/conformer/shape.h"

#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "speech/conformer/features.h"

namespace parley::speech::conformer {
namespace {

using transformer::ModelConfig;

constexpr int kMaxVocabulary = 1 << 20;
constexpr int kMaxDuration = 64;
constexpr int kDetectingPrompt = 101;  // has the model detect the language

void Require(const ModelConfig& config, const char* key, const std::string& value) {
  if (config.Text(key, value) != value) config.Refuse(key, "must be " + value);
}

void Require(const ModelConfig& config, const char* key, int value) {
  if (config.Count(key, value) != value) config.Refuse(key, "must be " + std::to_string(value));
}

}  // namespace

EncoderShape ReadEncoderShape(const ModelConfig& config) {
  const ModelConfig own = config.Object("encoder_config");
  const unsigned factor = own.Count("subsampling_factor", 8, 16);
  EncoderShape shape{.bins = own.Count("num_mel_bins", 80, 512),
                     .halvings = std::countr_zero(factor),
                     .channels = own.Count("subsampling_conv_channels", 256, 1024),
                     .layers = own.Count("num_hidden_layers", 24, ModelConfig::kMaxLayers),
                     .width = own.Count("hidden_size", 1024, ModelConfig::kMaxEncoderWidth),
                     .heads = own.Count("num_attention_heads", 8),
                     .inner_size = own.Count("intermediate_size", 4096, ModelConfig::kMaxWidth),
                     .taps = own.Count("conv_kernel_size", 9, 255),
                     .scales_input = own.Flag("scale_input", true)};
  if (config.Text("model_type", "").starts_with("nemotron")) {
    shape.left_context = own.Count("sliding_window", 71, 4096) - 1;
    if (!shape.causal()) own.Refuse("sliding_window", "must be at least 2");
  }
  if (factor < 4 || !std::has_single_bit(factor))
    own.Refuse("subsampling_factor", "must be 4, 8 or 16");
  if (shape.width % 2 != 0) own.Refuse("hidden_size", "must be even");
  if (shape.width % shape.heads != 0) own.Refuse("num_attention_heads", "must divide hidden_size");
  if (shape.taps % 2 == 0) own.Refuse("conv_kernel_size", "must be odd");
  Require(own, "subsampling_conv_kernel_size", 3);
  Require(own, "subsampling_conv_stride", 2);
  Require(own, "hidden_act", "silu");
  Require(own, "subsampler_hidden_act", "relu");
  return shape;
}

void CheckFeatures(const ModelConfig& processor, const EncoderShape& shape) {
  using transformer::MelSpectrum;
  const ModelConfig own =
      processor.Has("feature_extractor") ? processor.Object("feature_extractor") : processor;
  Require(own, "feature_size", shape.bins);
  Require(own, "sampling_rate", MelSpectrum::kSampleRate);
  Require(own, "hop_length", MelSpectrum::kHop);
  Require(own, "win_length", MelSpectrum::kWindow);
  Require(own, "n_fft", Features::kFftSize);
  if (std::abs(own.Number("preemphasis", Signal::kPreemphasis) - Signal::kPreemphasis) > 1e-6)
    own.Refuse("preemphasis", absl::StrCat("must be ", Signal::kPreemphasis));
}

HeadShape ReadHeadShape(const ModelConfig& config) {
  const std::string type = config.Text("model_type", "");
  HeadShape shape{.vocabulary_size =
                      config.Count("vocab_size", ModelConfig::kRequired, kMaxVocabulary)};
  const char* blank = type == "parakeet_ctc" ? "pad_token_id" : "blank_token_id";
  shape.blank = config.Has(blank) ? config.Count(blank, 0, shape.vocabulary_size - 1)
                                  : shape.vocabulary_size - 1;
  if (type == "parakeet_ctc") return shape;
  shape.layers = config.Count("num_decoder_layers", 2, 16);
  shape.width = config.Count("decoder_hidden_size", 640, ModelConfig::kMaxEncoderWidth);
  shape.max_symbols = config.Count("max_symbols_per_step", 10, 100);
  Require(config, "hidden_act", "relu");
  if (type == "parakeet_tdt") {
    shape.durations = config.Integers("durations", kMaxDuration);
    if (shape.durations.empty()) config.Refuse("durations", "must list some");
  }
  if (type == "nemotron3_5_asr") {
    shape.prompts = config.Count("num_prompts", 128, 4096);
    shape.prompt_inner_size =
        config.Count("prompt_intermediate_size", 2048, ModelConfig::kMaxWidth);
    constexpr const char* kDefault = "default_prompt_id";
    shape.default_prompt = config.Has(kDefault) ? config.Count(kDefault, 0) : kDetectingPrompt;
    if (shape.default_prompt >= shape.prompts) config.Refuse(kDefault, "must be below num_prompts");
  }
  return shape;
}

}  // namespace parley::speech::conformer
