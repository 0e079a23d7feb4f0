#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/executor.h"
#include "llm/reasoning.h"
#include "llm/runtime/runtime.h"
#include "parley/engine.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace parley::llm {

class MediaService;

struct ModelParts {
  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<Runtime> draft;  // may be null
  std::shared_ptr<const text::Tokenizer> tokenizer;
  // Or the reason why there is none, which is reported only to a session that needs it.
  absl::StatusOr<std::shared_ptr<const text::ChatTemplate>> chat_template =
      absl::NotFoundError("none");
  std::shared_ptr<MediaService> media;  // null for a text-only model
  Executor* executor = nullptr;         // outlives the model
  std::chrono::nanoseconds load_time{0};
};

// What the sessions of one engine share. Thread-safe.
struct Model : ModelParts {
  explicit Model(ModelParts parts);

  // INVALID_ARGUMENT, with `what` in its message, if one of them is outside the vocabulary.
  absl::Status CheckTokens(std::span<const TokenId> tokens, std::string_view what) const;

  EngineInfo info;
  // How many tokens have both a logit and a spelling: a model may pad its vocabulary.
  size_t sampled_tokens = 0;
  size_t longest_token_bytes = 1;
  ReasoningSyntax reasoning;
  // The tokenizer puts a space before a text, as SentencePiece does, and so does the model.
  bool leading_space = false;
  mutable std::atomic<int> running_candidates = 0;
};

std::unique_ptr<Engine> MakeEngine(ModelParts parts);

}  // namespace parley::llm
