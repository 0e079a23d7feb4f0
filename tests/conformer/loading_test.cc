// Checkpoints that are broken or unusual.
#include "conformer/tiny.h"
#include "support/arrays.h"

namespace parley::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kConfig[] = "config.json";
constexpr char kProcessor[] = "processor_config.json";
constexpr char kWeights[] = "model.safetensors";

// Gives a key another value, in each object that has it.
void Set(const TinyCopy& copy, const char* file, const std::string& key, const std::string& value) {
  copy.Replace(file, '"' + key + "\":", '"' + key + "\": " + value + ", \"was\":");
}

std::string ErrorOf(const TinyCopy& copy) {
  return std::string(Recognizer::Load(copy.path(), TestOptions()).status().message());
}

TEST(Loading, NamesABadSetting) {
  struct Case {
    const char *model, *file, *key, *value, *named = nullptr;
  };
  for (const auto& [model, file, key, value, named] : std::vector<Case>{
           {"tdt", kConfig, "hidden_size", "32", "encoder.subsampling.linear.weight"},
           {"tdt", kConfig, "hidden_size", "15"},
           {"tdt", kConfig, "hidden_size", "99999999999"},
           {"tdt", kConfig, "num_attention_heads", "3"},
           {"tdt", kConfig, "num_attention_heads", "0"},
           {"tdt", kConfig, "num_attention_heads", "4", "bias_u"},
           {"tdt", kConfig, "num_hidden_layers", "3", "encoder.layers.2"},
           {"tdt", kConfig, "num_hidden_layers", "1", "encoder.layers.1"},
           {"tdt", kConfig, "num_decoder_layers", "3", "decoder.lstm.weight_ih_l2"},
           {"tdt", kConfig, "num_decoder_layers", "1", "decoder.lstm.weight_ih_l1"},
           {"tdt", kConfig, "durations", "[]"},
           {"tdt", kConfig, "durations", "[0, -1]"},
           {"tdt", kConfig, "durations", "[1]", "joint.head.weight"},
           {"tdt", kConfig, "blank_token_id", "21"},
           {"tdt", kConfig, "max_symbols_per_step", "0"},
           {"tdt", kConfig, "hidden_act", "\"gelu\""},
           {"tdt", kConfig, "encoder_config", "[]"},
           {"ctc", kConfig, "vocab_size", "10, \"pad_token_id\": 9", "the tokenizer has 21 tokens"},
           {"ctc", kConfig, "vocab_size", "23", "the tokenizer has 21 tokens"},
           {"ctc", kConfig, "vocab_size", "22", "ctc_head.weight"},
           {"ctc", kConfig, "conv_kernel_size", "4"},
           {"ctc", kConfig, "conv_kernel_size", "7", "depthwise_conv.weight"},
           {"ctc", kConfig, "subsampling_factor", "6"},
           {"ctc", kConfig, "subsampling_factor", "1"},
           {"ctc", kConfig, "subsampling_factor", "16", "encoder.subsampling.layers.8"},
           {"ctc", kConfig, "subsampling_conv_stride", "3"},
           {"ctc", kProcessor, "sampling_rate", "8000"},
           {"ctc", kProcessor, "hop_length", "128"},
           {"ctc", kProcessor, "preemphasis", "0.5"},
           {"nemotron", kProcessor, "n_fft", "1024"},
           {"nemotron", kConfig, "sliding_window", "1"},
           {"nemotron", kConfig, "sliding_window", "-1"},
           {"nemotron", kConfig, "default_num_lookahead_tokens", "256"},
           {"multilingual", kConfig, "default_prompt_id", "4"},
           {"multilingual", kConfig, "default_prompt_id", "null"},
           {"multilingual", kConfig, "num_prompts", "5", "prompt_projector.linear_1"},
           {"multilingual", kProcessor, "de-DE", "4"}}) {
    const TinyCopy copy(model);
    Set(copy, file, key, value);
    EXPECT_THAT(ErrorOf(copy), HasSubstr(named == nullptr ? key : named)) << key << value;
  }
}

TEST(Loading, NamesAMissingTensorOrFile) {
  for (const std::string tensor : {"conv.norm.running_var", "bias_v", "depthwise_conv.weight",
                                   "norm_out.bias", "decoder.embedding.weight"}) {
    const TinyCopy copy("rnnt");
    copy.Replace(kWeights, tensor, tensor.substr(0, tensor.size() - 1) + "?");
    EXPECT_THAT(ErrorOf(copy), HasSubstr(tensor));
  }
  for (const char* file : {kWeights, "tokenizer.json", kProcessor}) {
    const TinyCopy copy("nemotron");
    fs::resize_file(copy.path() / file, fs::file_size(copy.path() / file) / 2);
    EXPECT_THAT(ErrorOf(copy), HasSubstr(file));
  }
}

TEST(Loading, TakesAWindowThatIsSmallerThanAChunk) {
  const TinyCopy copy("nemotron");
  Set(copy, kConfig, "sliding_window", "5");
  // The first chunk has nothing before it, whatever the window.
  Bare small(copy.path(), 14);
  Bare usual(Tiny("nemotron"), 14);
  const Floats features = small.Features(Sample());
  EXPECT_LT(RelativeError(small.Encode({small.Inputs(features)[0]}),
                          usual.Encode({usual.Inputs(features)[0]})),
            1e-5);
  EXPECT_GT(RelativeError(small.EncodeAll(features), usual.EncodeAll(features)), 0.01);
  EXPECT_NE(ConformerEngine(copy.path()).Stream(Sample(), {}, 4000).back().text, "");
}

TEST(Loading, TakesTheProcessorsLookaheads) {
  const TinyCopy copy("nemotron");
  copy.Write(kProcessor,
             R"({"default_num_lookahead_tokens": 3, "supported_num_lookahead_tokens": [13, 3]})");
  const auto hear = [&](std::optional<int> ms) {
    return Dump(ConformerEngine(copy.path(), ms).Stream(Sample(), {}, 4000));
  };
  EXPECT_EQ(hear({}), hear(240));
  EXPECT_NE(hear({}), hear(1040));
  EXPECT_THAT(Recognizer::Load(copy.path(), {.precision = Precision::kFp32, .lookahead_ms = 80}),
              Fails(absl::StatusCode::kInvalidArgument, "use one of 1040, 240"));
}

TEST(Loading, DetectsTheLanguageWithAWarningIfNoPromptsAreListed) {
  const TinyCopy copy("multilingual");
  fs::remove(copy.path() / kProcessor);
  const Transcript result =
      ConformerEngine(copy.path()).Stream(Sample(), {.language = "en"}, 4000).back();
  EXPECT_THAT(result.warnings, ElementsAre(HasSubstr("prompt_dictionary")));
  EXPECT_EQ(result.text, Text(ConformerEngine(Tiny("multilingual")).Stream(Sample(), {}, 4000)));
}

}  // namespace
}  // namespace parley::test
