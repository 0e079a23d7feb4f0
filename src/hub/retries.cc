#include "hub/retries.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "hub/environment.h"

namespace parley::hub {

absl::StatusOr<int> Retries::Configured() {
  const std::string text = Variable("PARLEY_DOWNLOAD_RETRIES");
  if (text.empty()) return kDefault;
  if (int count = 0; absl::SimpleAtoi(text, &count) && count >= 0 && count <= kMax) return count;
  return Invalid("PARLEY_DOWNLOAD_RETRIES is \"", text, "\"; use a whole number from 0 to ", kMax);
}

absl::Status Retries::WaitAfter(const Failure& failure) {
  if (failure.transient_cause.empty() || used_ == limit_) return failure.status;
  const std::chrono::seconds backoff(1 << std::min(used_, 16));
  const std::chrono::seconds wait = failure.retry_after.value_or(std::min(backoff, kMaxBackoff));
  if (wait > kMaxWait) {
    return absl::UnavailableError(absl::StrCat(failure.transient_cause, ", and asks to wait ",
                                               wait.count(), " s; run the command again then"));
  }
  observer_.on_step(absl::StrCat(failure.transient_cause, "; trying again in ", wait.count(),
                                 " s (retry ", ++used_, " of ", limit_, ")"));
  observer_.sleep(wait);
  return absl::OkStatus();
}

}  // namespace parley::hub
