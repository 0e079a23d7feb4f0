#include "serving/models/llm/token_metrics.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace parley::serving {
namespace {

struct AnswerCounter {
  // `seconds` is the time to the first token, which counts only once.
  void Add(int tokens, double seconds) {
    statistics->Update([&](Readings& all) {
      if (counted == 0) all.language->first_token.Add(seconds);
      all.language->generated_tokens += tokens;
    });
    counted += tokens;
  }

  std::shared_ptr<Statistics> statistics;
  Stopwatch since_call = Stopwatch();
  int counted = 0;
};

}  // namespace

void CountPrompt(Statistics& statistics, const Usage& usage) {
  statistics.Update([&](Readings& all) {
    all.language->prompt_tokens += usage.prompt_tokens;
    all.language->prefix_hit_tokens += usage.cached_tokens;
  });
}

void CountAnswer(std::shared_ptr<Statistics> statistics, Session::OnPiece& on_piece,
                 Session::Done<Answer>& done) {
  const auto counter = std::make_shared<AnswerCounter>(AnswerCounter{std::move(statistics)});
  if (on_piece) {
    on_piece = [counter, next = std::move(on_piece)](const Candidate& piece) mutable {
      if (!piece.tokens.empty())
        counter->Add(std::ssize(piece.tokens), counter->since_call.seconds());
      next(piece);
    };
  }
  done = [counter, next = std::move(done)](absl::StatusOr<Answer> answer) mutable {
    // An answer without tokens was interrupted before it computed anything.
    if (answer.ok() && answer->usage.output_tokens > 0) {
      const Usage& usage = answer->usage;
      CountPrompt(*counter->statistics, usage);
      counter->Add(std::max(usage.output_tokens - counter->counted, 0),
                   std::chrono::duration<double>(usage.time_to_first_token()).count());
    }
    std::move(next)(std::move(answer));
  };
}

}  // namespace parley::serving
