#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "parley/engine.h"
#include "serving/model.h"
#include "serving/models/llm/llm_request.h"

namespace parley::serving {

// Makes the outputs of one request's responses.
class LlmOutputs {
 public:
  static std::vector<TensorSpec> Specs();

  // `read` outlives it.
  LlmOutputs(const Engine& engine, const Request& request, const LlmRequest& read);

  // Whether the engine must report log-probabilities for them.
  bool NeedsScores() const { return Wants("cumulative_logprob") || Wants("token_logprobs"); }

  // Keeps a piece of a streamed answer for the next response.
  void Add(const Candidate& piece);
  // Whether there is text to send, and more may follow it.
  bool HasNews() const;
  std::vector<Tensor> TakeNews();

  // The outputs of the final response.
  std::vector<Tensor> Make(const Answer& answer);
  std::vector<Tensor> Make(const Scores& scores) const;
  std::vector<Tensor> Make(const Usage& usage) const;
  std::vector<Tensor> Make(const SessionState& state) const;

 private:
  bool Wants(std::string_view name) const;
  // `members` is a JSON object's inside.
  void AddResult(std::string members, std::vector<Tensor>& outputs) const;
  void AppendToken(const ScoredToken& token, std::string& json) const;
  void AppendCandidate(const Candidate& candidate, std::string& json) const;
  std::string_view FinishOf(const Candidate& candidate) const;
  std::string VllmScores(std::span<const TokenScores> scores) const;

  const Engine& engine_;
  std::vector<std::string> wanted_;
  const std::vector<std::string> warnings_;
  std::string echo_;
  const bool stream_;
  const bool with_scores_;
  const std::string_view unfinished_;  // as a finish_reason
  // These two have an entry for each candidate.
  std::vector<Candidate> unsent_;
  std::vector<double> score_sums_;
  std::vector<ToolCallParser> parsers_;  // one for each candidate, or none
};

}  // namespace parley::serving
