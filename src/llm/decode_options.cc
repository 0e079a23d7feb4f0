#include "llm/decode_options.h"

#include <limits>

#include "base/errors.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "llm/answer_text.h"
#include "llm/sampler.h"

namespace parley::llm {
namespace {

absl::Status CheckStops(const Model& model, const DecodeOptions& options) {
  PARLEY_RETURN_IF_ERROR(CheckRange("the number of stop strings", std::ssize(options.stop_strings),
                                    0, DecodeOptions::kMaxStops));
  for (const std::string& stop : options.stop_strings) {
    PARLEY_RETURN_IF_ERROR(CheckRange("the length of a stop string", std::ssize(stop), 1,
                                      DecodeOptions::kMaxStopLength));
    if (!IsUtf8(stop)) return absl::InvalidArgumentError("a stop string is not valid UTF-8");
  }
  PARLEY_RETURN_IF_ERROR(CheckRange("the number of stop sequences",
                                    std::ssize(options.stop_sequences), 0,
                                    DecodeOptions::kMaxStops));
  for (const std::vector<TokenId>& stop : options.stop_sequences) {
    PARLEY_RETURN_IF_ERROR(CheckRange("the length of a stop sequence", std::ssize(stop), 1,
                                      DecodeOptions::kMaxStopLength));
    PARLEY_RETURN_IF_ERROR(model.CheckTokens(stop, "a stop sequence"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDecodeOptions(const Model& model, const DecodeOptions& options) {
  PARLEY_RETURN_IF_ERROR(CheckRange("max_tokens", options.max_tokens.value_or(1),
                                    options.score_context ? 0 : 1,
                                    std::numeric_limits<int>::max()));
  PARLEY_RETURN_IF_ERROR(
      CheckRange("the number of candidates", options.candidates, 1, DecodeOptions::kMaxCandidates));
  PARLEY_RETURN_IF_ERROR(CheckRange("the number of log-probabilities",
                                    options.log_probabilities.value_or(0), 0,
                                    DecodeOptions::kMaxAlternatives));
  PARLEY_RETURN_IF_ERROR(CheckRange("the budget of reasoning tokens",
                                    options.max_reasoning_tokens.value_or(0), 0,
                                    std::numeric_limits<int>::max()));
  PARLEY_RETURN_IF_ERROR(CheckSampling(options.sampling, model.info.vocabulary_size));
  PARLEY_RETURN_IF_ERROR(Blame("stop", CheckStops(model, options)));
  if (options.ignore_end_tokens && !std::holds_alternative<std::monostate>(options.constraint)) {
    return absl::InvalidArgumentError(
        "a constraint decides where its answer ends; turn ignore_end_tokens off");
  }
  if (options.speculation == Speculation::kDraft && !model.draft) {
    return absl::InvalidArgumentError("no draft model is loaded; load one, or speculate by lookup");
  }
  return absl::OkStatus();
}

}  // namespace parley::llm
