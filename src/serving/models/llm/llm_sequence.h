// Runs a sequence's requests on its Session.
#pragma once

#include <memory>
#include <mutex>
#include <utility>

#include "parley/engine.h"
#include "serving/model.h"
#include "serving/models/llm/llm_model.h"

namespace parley::serving {

class LlmSequence final : public Sequence, public std::enable_shared_from_this<LlmSequence> {
 public:
  explicit LlmSequence(std::shared_ptr<LlmModel> model) : model_(std::move(model)) {}

  void Run(Request request, Reply reply) override;
  void Cancel() override;

 private:
  class Operation;

  // Null until the first request has opened it, and then never changed. Clones read it too.
  Session* session() const;
  void Open(std::unique_ptr<Session> session);

  const std::shared_ptr<LlmModel> model_;
  int candidate_ = 0;  // that the session goes on from; for the running operation alone

  mutable std::mutex mutex_;  // guards what follows
  std::unique_ptr<Session> session_;
  std::weak_ptr<Operation> operation_;
  bool cancelled_ = false;
};

}  // namespace parley::serving
