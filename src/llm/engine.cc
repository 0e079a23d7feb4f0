#include "parley/engine.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "base/worker_pool.h"
#include "llm/media/media_service.h"
#include "llm/media/tiled_image.h"
#include "llm/model.h"
#include "llm/runtime/architecture.h"
#include "llm/sampler.h"
#include "llm/session.h"
#include "llm/tool_format.h"

namespace parley {
namespace llm {
namespace {

class LoadedEngine final : public Engine {
 public:
  explicit LoadedEngine(ModelParts parts) : model_(std::make_shared<Model>(std::move(parts))) {}

  const EngineInfo& info() const override { return model_->info; }

  absl::StatusOr<std::unique_ptr<Session>> OpenSession(SessionOptions options) override {
    return NewSession(model_, std::move(options));
  }

  absl::StatusOr<std::vector<TokenId>> Tokenize(std::string_view text) const override {
    return model_->tokenizer->Encode(text, /*at_start=*/false);
  }

  std::string_view TokenBytes(TokenId token) const override {
    return model_->tokenizer->Bytes(token);
  }

 private:
  std::shared_ptr<const Model> model_;
};

Sampling SuggestedSampling(const text::SamplerDefaults& defaults) {
  const Sampling sampling{
      .temperature = defaults.do_sample.value_or(true) ? defaults.temperature.value_or(1) : 0,
      .top_k = defaults.top_k.value_or(0),
      .top_p = defaults.top_p.value_or(1),
      .min_p = defaults.min_p.value_or(0),
      .repetition_penalty = defaults.repetition_penalty.value_or(1)};
  return CheckSampling(sampling, 0).ok() ? sampling : Sampling();
}

absl::Status CheckDraftVocabulary(const text::Tokenizer& tokenizer,
                                  const std::filesystem::path& folder) {
  PARLEY_ASSIGN_OR_RETURN(const auto draft, text::Tokenizer::Load(folder));
  // Models of one family may differ in the control tokens that follow their shared vocabulary.
  for (TokenId id = 0; id < std::max(tokenizer.size(), draft->size()); ++id) {
    const auto is_text = [id](const text::Tokenizer& t) {
      return id < t.size() && !t.IsControl(id);
    };
    if ((is_text(tokenizer) || is_text(*draft)) && tokenizer.Bytes(id) != draft->Bytes(id)) {
      return Invalid("the draft model ", folder.string(), " has another vocabulary (token ", id,
                     " differs); use a smaller model of the same family");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOptions(const EngineOptions& options) {
  if (options.max_context < 0) {
    return Invalid("max_context is ", options.max_context,
                   "; use a count of tokens, or 0 for the model's");
  }
  if (options.max_image_pixels < 1 || options.max_audio_seconds < 1) {
    return absl::InvalidArgumentError("max_image_pixels and max_audio_seconds must be 1 or more");
  }
  if (options.image_tiles < 0 || options.image_tiles > Tiling::kMaxTiles) {
    return Invalid("image_tiles is ", options.image_tiles, "; use 1 to ", Tiling::kMaxTiles,
                   ", or leave it to the model");
  }
  return absl::OkStatus();
}

}  // namespace

Model::Model(ModelParts parts) : ModelParts(std::move(parts)) {
  const RuntimeInfo& loaded = runtime->info();
  info = {.architecture = loaded.architecture,
          .precision = loaded.precision,
          .parameters = loaded.parameters,
          .weight_bytes = loaded.weight_bytes,
          .vocabulary_size = loaded.vocabulary_size,
          .context_length = loaded.context_length,
          .cache_tokens = loaded.cache_tokens,
          .cache_bytes_per_token = loaded.cache_bytes_per_token,
          .has_chat_template = chat_template.ok(),
          .has_draft_model = draft != nullptr,
          .end_tokens = {tokenizer->end_ids().begin(), tokenizer->end_ids().end()},
          .suggested_sampling = SuggestedSampling(tokenizer->sampler_defaults()),
          .load_time = load_time,
          .notes = loaded.notes};
  if (!chat_template.ok() && !absl::IsNotFound(chat_template.status())) {
    info.notes.push_back(
        absl::StrCat("only plain completions work, since the chat template fails: ",
                     chat_template.status().message()));
  }
  if (chat_template.ok()) info.tool_format = FindToolFormat(**chat_template);
  if (media) {
    const MediaEncoder& encoder = media->encoder();
    (encoder.kind == Part::Kind::kImage ? info.takes_images : info.takes_audio) = true;
    info.parameters += encoder.storage.parameters;
  }
  reasoning = ReasoningSyntax::Find(*tokenizer, chat_template.value_or(nullptr).get());
  const auto word = tokenizer->Encode(text::Prompt{.text = "a"});
  leading_space = word.ok() && tokenizer->Decode(word->ids).starts_with(' ');
  sampled_tokens = std::min(loaded.vocabulary_size, tokenizer->size());
  for (TokenId id = 0; id < tokenizer->size(); ++id) {
    longest_token_bytes = std::max(longest_token_bytes, tokenizer->Bytes(id).size());
  }
}

absl::Status Model::CheckTokens(std::span<const TokenId> tokens, std::string_view what) const {
  for (const TokenId token : tokens) {
    if (token < 0 || token >= info.vocabulary_size) {
      return Invalid(what, " has token ", token, ", but the model's are 0 to ",
                     info.vocabulary_size - 1);
    }
  }
  return absl::OkStatus();
}

std::unique_ptr<Engine> MakeEngine(ModelParts parts) {
  return std::make_unique<LoadedEngine>(std::move(parts));
}

}  // namespace llm

absl::StatusOr<std::unique_ptr<Engine>> Engine::Load(const std::filesystem::path& folder,
                                                     const EngineOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  PARLEY_RETURN_IF_ERROR(llm::CheckOptions(options));
  llm::ModelParts parts{.executor = &WorkerPool::Shared()};
  // The weights come last, so that whatever else is wrong shows before they are even downloaded.
  PARLEY_ASSIGN_OR_RETURN(const llm::Architecture architecture,
                          llm::ReadArchitecture(folder / "config.json"));
  PARLEY_ASSIGN_OR_RETURN(parts.tokenizer, text::Tokenizer::Load(folder));
  parts.chat_template = text::ChatTemplate::Load(parts.tokenizer);
  if (!options.draft_model.empty()) {
    PARLEY_RETURN_IF_ERROR(llm::CheckDraftVocabulary(*parts.tokenizer, options.draft_model));
  }
  PARLEY_ASSIGN_OR_RETURN(parts.media,
                          llm::LoadMediaService(folder, *parts.tokenizer, architecture.hidden_size,
                                                options, *parts.executor));
  PARLEY_ASSIGN_OR_RETURN(parts.runtime, llm::LoadRuntime(folder, options, *parts.executor));
  if (!options.draft_model.empty()) {
    EngineOptions draft_options = options;
    draft_options.on_step = nullptr;
    draft_options.max_context = parts.runtime->info().context_length;
    PARLEY_ASSIGN_OR_RETURN(parts.draft,
                            llm::LoadRuntime(options.draft_model, draft_options, *parts.executor));
  }
  parts.load_time = std::chrono::steady_clock::now() - start;
  return llm::MakeEngine(std::move(parts));
}

}  // namespace parley
