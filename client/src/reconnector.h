// The retry policy of a SpeechStream or Session whose stream is lost.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "parley/client/reconnect.h"
#include "stream_run.h"

namespace parley::client::internal {

Status CheckReconnectOptions(const std::optional<ReconnectOptions>& options);

// Guarded by its helper's lock. A stream that awaits no answer stays down until it does, so that an
// idle one neither takes a slot nor uses up its attempts.
class Reconnector {
 public:
  // `attempt` runs as a callback of the stream, and ends with Redial or GiveUp. `options` outlive
  // the run's callbacks.
  Reconnector(const ReconnectOptions& options, const CallOptions& call,
              std::shared_ptr<StreamRun> run, Task attempt);

  // True from Lost until Redial.
  bool down() const { return loss_.has_value(); }

  void Lost(const Status& cause);
  // Call it after Lost, after sending, and when the stream is to finish.
  void Advance(bool awaits_answers, bool finishing);
  void Redial(const CallOptions& call, const std::vector<InferRequest>& requests);
  // Ends the run.
  void GiveUp(const std::string& why);
  // A request of the caller's has been answered.
  void Progress() { attempts_ = 0; }

 private:
  std::chrono::microseconds NextDelay() const;

  const ReconnectOptions& options_;
  const std::shared_ptr<StreamRun> run_;
  const Task attempt_;
  std::optional<Status> loss_;
  bool scheduled_ = false;
  int attempts_ = 0;
};

}  // namespace parley::client::internal
