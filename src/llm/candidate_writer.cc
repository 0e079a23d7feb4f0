#include "llm/candidate_writer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status_macros.h"

namespace parley::llm {

CandidateWriter::CandidateWriter(const Model& model, const DecodeOptions& options, int index,
                                 uint64_t seed, int max_tokens, std::vector<TokenId> context,
                                 std::unique_ptr<GrammarConstraint> constraint)
    : model_(model),
      options_(options),
      index_(index),
      max_tokens_(max_tokens),
      sequence_(std::move(context)),
      sampler_(options.sampling, seed, index, sequence_),
      text_(options.stop_strings, options.stop_sequences),
      constraint_(std::move(constraint)) {
  if (constraint_)
    mask_.resize((std::max(model.info.vocabulary_size, model.tokenizer->size()) + 31) / 32);
}

absl::Status CandidateWriter::Write(std::span<float> logits, DeviceLogits* on_device) {
  std::optional<LogProbabilities> log_probs;
  if (options_.log_probabilities) log_probs.emplace(logits);
  PARLEY_ASSIGN_OR_RETURN(const TokenId token, Choose(logits, on_device));
  if (log_probs)
    scores_.push_back({log_probs->Of(token), log_probs->Likeliest(*options_.log_probabilities)});
  PARLEY_RETURN_IF_ERROR(Append(token));
  return AppendForced();
}

absl::StatusOr<TokenId> CandidateWriter::Choose(std::span<float> logits, DeviceLogits* on_device) {
  if (!forced_.empty()) {
    const TokenId token = forced_.front();
    forced_.pop_front();
    return token;
  }
  if (constraint_) PARLEY_RETURN_IF_ERROR(constraint_->FillMask(mask_));
  const std::optional<TokenId> token =
      on_device != nullptr
          ? sampler_.Sample(*on_device, static_cast<int>(model_.sampled_tokens), mask_)
          : sampler_.Sample(logits.first(model_.sampled_tokens), mask_);
  if (token) return *token;
  if (constraint_ || !options_.sampling.bias.empty()) {
    return absl::InvalidArgumentError(
        "no token can come next; the constraint and the bias must allow at least one");
  }
  return absl::InternalError("the model gave no finite logit; its weights may be damaged");
}

absl::Status CandidateWriter::Append(TokenId token) {
  ++written_;
  sequence_.push_back(token);
  sampler_.Accept(token);
  if (!options_.ignore_end_tokens && std::ranges::count(model_.info.end_tokens, token) > 0) {
    Finish(FinishReason::kEndToken);
    return absl::OkStatus();
  }
  if (constraint_) PARLEY_RETURN_IF_ERROR(constraint_->Accept(token));
  const text::Tokenizer& tokenizer = *model_.tokenizer;
  if (text_.Add(token, tokenizer.IsControl(token) ? "" : tokenizer.Bytes(token))) {
    Finish(FinishReason::kStop);
  } else if (constraint_ && constraint_->Complete()) {
    Finish(FinishReason::kEndToken);
  } else if (room() == 0) {
    Finish(FinishReason::kLength);
  }
  return absl::OkStatus();
}

absl::Status CandidateWriter::AppendForced() {
  while (constraint_ && !finished()) {
    if (forced_.empty()) {
      PARLEY_ASSIGN_OR_RETURN(const std::vector<TokenId> forced, constraint_->Forced());
      PARLEY_RETURN_IF_ERROR(model_.CheckTokens(forced, "what the constraint forces"));
      forced_.assign(forced.begin(), forced.end());
    }
    if (forced_.empty() || options_.log_probabilities) break;
    PARLEY_RETURN_IF_ERROR(Append(forced_.front()));
    forced_.pop_front();
  }
  return absl::OkStatus();
}

void CandidateWriter::Finish(FinishReason reason) {
  finish_reason_ = reason;
  text_.Close(/*replace_unfinished=*/reason != FinishReason::kInterrupted);
}

Candidate CandidateWriter::From(size_t token, size_t byte) const {
  const std::span<const TokenId> tokens = text_.settled_tokens().subspan(token);
  Candidate candidate{.index = index_,
                      .text = std::string(text_.settled_text().substr(byte)),
                      .tokens = {tokens.begin(), tokens.end()},
                      .finish_reason = finish_reason_};
  if (options_.log_probabilities) {
    const auto scores = std::span(scores_).subspan(token, tokens.size());
    candidate.scores.assign(scores.begin(), scores.end());
  }
  return candidate;
}

Candidate CandidateWriter::TakePiece() {
  Candidate piece = From(taken_.tokens, taken_.bytes);
  taken_.tokens += piece.tokens.size();
  taken_.bytes += piece.text.size();
  return piece;
}

}  // namespace parley::llm
