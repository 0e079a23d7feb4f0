#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "parley/engine.h"
#include "serving/generation.h"
#include "serving/tensor.h"

namespace parley::serving {

// Writes the events of one request to a language model as tensors.
class LanguageOutputs {
 public:
  // What the request asks of its outputs.
  struct Options {
    bool Wants(std::string_view name) const;

    std::vector<std::string> wanted;
    std::vector<std::string> warnings;
    std::string echo;  // goes before each candidate's text
    bool with_scores = false;
    std::string_view unfinished;  // the finish_reason of a candidate that goes on
  };

  explicit LanguageOutputs(const Engine& engine) : engine_(engine) {}

  Options& options() { return options_; }
  std::vector<Tensor> Write(const GenerationEvent& event);

 private:
  void AddDeltas(std::span<const Delta> deltas, std::vector<Tensor>& outputs);
  // Each gives the members of RESULT.
  std::string Members(const Answer& answer) const;
  std::string Members(const Scores& scores) const;
  std::string Members(const SessionState& state) const;
  std::string Members(const ScoredToken& token) const;
  std::string VllmScores(std::span<const TokenScores> scores) const;

  const Engine& engine_;
  Options options_;
  std::vector<double> score_sums_;  // of each candidate
};

}  // namespace parley::serving
