#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "parley/engine.h"
#include "voice/events.h"

namespace parley::voice {

// A language model with one set of instructions, tools and sampling. Thread-safe.
//
// Each call names the whole history, and the engine's cache finds the tokens that have not changed.
// So what was computed ahead changes only how soon an answer comes, and never its text.
class Responder {
 public:
  // Dropping it cancels the call. Callbacks come on any thread.
  using Work = absl::StatusOr<std::unique_ptr<Session>>;

  struct Outcome {
    FinishReason reason = FinishReason::kNone;
    Usage usage;
    std::vector<Item> calls;  // without ids
  };

  virtual ~Responder() = default;

  // The text has neither reasoning nor calls. OUT_OF_RANGE if the context cannot hold the items.
  virtual Work Answer(std::span<const Item> items, absl::AnyInvocable<void(std::string)> on_text,
                      Session::Done<Outcome> done) const = 0;
  // For these two, the last item is the user's turn so far.
  virtual Work Prefill(std::span<const Item> items, Session::Done<Usage> done) const = 0;
  // How likely the model finds it that the sentence ends there.
  virtual Work ScoreEnd(std::span<const Item> items, Session::Done<double> done) const = 0;

  virtual int context_length() const = 0;
  // Of the instructions and tools.
  virtual size_t fixed_bytes() const = 0;
};

}  // namespace parley::voice
