#include "base/callbacks.h"

#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/worker_pool.h"

namespace parley {
namespace {

thread_local bool in_callback = false;

}  // namespace

absl::Status RunCallback(std::string_view what, absl::FunctionRef<absl::Status()> callback) {
  const bool was_in_callback = std::exchange(in_callback, true);
  absl::Status status;
  try {
    status = callback();
  } catch (const std::exception& exception) {
    status = absl::AbortedError(absl::StrCat(what, " threw an exception: ", exception.what()));
  } catch (...) {
    status = absl::AbortedError(absl::StrCat(what, " threw an exception"));
  }
  in_callback = was_in_callback;
  return status;
}

absl::Status CheckMayWait() {
  if (!in_callback && !WorkerPool::OnWorker()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "waiting in a callback or on a worker thread could deadlock; use the async form there, or "
      "another thread");
}

}  // namespace parley
