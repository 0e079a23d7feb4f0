// What a Session keeps of its conversation, so that another server can go on with it.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parley/client/session.h"

namespace parley::client::internal {

// The requests that have made a session what it is. A value, whose copies share the content.
class SessionHistory {
 public:
  struct Replay {
    SessionRequest request;
    std::string text;  // what the replayed answer must be
  };

  explicit SessionHistory(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Records a request that succeeded.
  void Add(SessionRequest request, const Answer& answer);

  // Continues from that candidate of the last answer. False if it does not exist.
  bool Choose(int candidate);

  // The requests that bring a new session to the same point. Each answer is forced to be the
  // candidate that was chosen, so the others are forgotten.
  StatusOr<std::vector<Replay>> Rebuild();

 private:
  struct Step {
    std::shared_ptr<const SessionRequest> request;
    std::vector<std::string> texts;  // of an answer
    size_t chosen = 0;               // of an answer, or of the one before a checkpoint
    size_t bytes = 0;
  };

  // The last answer, or null if something has been added since.
  Step* LastAnswer();
  std::vector<Step>::iterator FindCheckpoint(const std::string& label);
  void Erase(std::vector<Step>::iterator first, std::vector<Step>::iterator last);

  size_t max_bytes_;
  size_t bytes_ = 0;
  bool overflowed_ = false;
  std::vector<Step> steps_;
};

}  // namespace parley::client::internal
