// When a failed request is made again. The schedule is that of huggingface_hub.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "hub/hub.h"

namespace parley::hub {

struct Failure {
  absl::Status status;
  // For the log, without a remedy. Empty if another try would fail in the same way.
  std::string transient_cause;
  std::optional<std::chrono::seconds> retry_after;  // the wait that the server asks for
};

// Counts the failures in a row of one request.
class Retries {
 public:
  static constexpr int kDefault = 5;
  static constexpr int kMax = 100;
  static constexpr std::chrono::seconds kMaxBackoff{8};
  // The hub counts requests in windows of five minutes.
  static constexpr std::chrono::seconds kMaxWait{360};

  // PARLEY_DOWNLOAD_RETRIES, or kDefault.
  static absl::StatusOr<int> Configured();

  Retries(int limit, const Observer& observer) : limit_(limit), observer_(observer) {}

  // Announces the next try and waits for it, or else returns the error to give up with.
  absl::Status WaitAfter(const Failure& failure);
  // After a try that got further than any before.
  void Reset() { used_ = 0; }

 private:
  const int limit_;
  const Observer& observer_;
  int used_ = 0;
};

}  // namespace parley::hub
