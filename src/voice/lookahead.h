#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "voice/history.h"
#include "voice/reply.h"

namespace parley::voice {

// The work on a turn that has not ended. None of it leaves a trace but in the engine's cache.
// It is for one history and one set of settings, which it borrows. Not thread-safe.
class Lookahead {
 public:
  Lookahead(const History& history, const Settings& settings, Clock& clock, const Post& post);

  // While the user speaks. One prefill runs at a time, and then one for the latest text.
  void Prefill(const std::string& text);
  // In a pause: starts the answer, and asks the model whether the words could end there.
  void Prepare(const std::string& text);

  // Of the prepared text. If it is not known yet, `on_known` is called once it is.
  std::optional<bool> SeemsFinished(std::function<void()> on_known);
  // The prepared answer if it is to this text, or else null.
  std::shared_ptr<Reply> Take(const std::string& text);

 private:
  struct Verdict {
    std::unique_ptr<Session> work;
    std::optional<bool> finished;
    std::function<void()> on_known;
  };

  std::vector<Item> PromptWith(std::string text) const;
  void PrefillLatest();
  void Judge();

  const History& history_;
  const Settings& settings_;
  Clock& clock_;
  const Post& post_;

  std::string text_;
  bool prepared_ = false;
  std::string prefilled_;
  std::shared_ptr<std::unique_ptr<Session>> prefill_;  // while one runs
  std::shared_ptr<Verdict> verdict_;
  std::shared_ptr<Reply> reply_;
};

}  // namespace parley::voice
