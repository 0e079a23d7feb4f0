// Runs a sequence's requests on its Session.
#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>

#include "parley/engine.h"
#include "serving/model.h"
#include "serving/models/llm/llm_model.h"

namespace parley::serving {

class LlmSequence final : public Sequence, public std::enable_shared_from_this<LlmSequence> {
 public:
  explicit LlmSequence(std::shared_ptr<LlmModel> model) : model_(std::move(model)) {}

  void Run(Request request, Reply reply) override;
  void Cancel() override { cancelled_.request_stop(); }

 private:
  class Operation;

  // Null until the first request has opened it, and then never changed. Clones read it too.
  Session* session() const;
  void Open(std::unique_ptr<Session> session);

  const std::shared_ptr<LlmModel> model_;
  int candidate_ = 0;  // the selected one; only the running operation uses it

  std::stop_source cancelled_;
  mutable std::mutex mutex_;
  std::unique_ptr<Session> session_;  // guarded by mutex_
};

}  // namespace parley::serving
