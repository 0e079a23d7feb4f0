// Carries results from the engines' threads to Python. Those threads never take the GIL: Python
// waits on a descriptor, in a thread or an event loop, and converts the results itself.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "parley/models.h"
#include "process.h"
#include "values.h"

namespace parley::python {

// Runs with the GIL. It must hold no Python object.
using Conversion = absl::AnyInvocable<nb::object() &&>;

class Channel;

// The end that the work holds. Thread-safe.
class Sender {
 public:
  explicit Sender(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

  // A step's name, or how far it has come. Python gets only the latest, and not often.
  void Step(std::string_view label) const;
  void Progress(double done, double total) const;
  DownloadObserver Observer(std::stop_token stop) const;

  void Item(Conversion item) const;

  // The last call. Python gets what `convert` makes of the value, or raises the error.
  template <typename T, typename Convert>
  void Finish(absl::StatusOr<T> result, Convert convert) const {
    End([result = std::move(result), convert = std::move(convert)]() mutable -> nb::object {
      return convert(Checked(std::move(result)));
    });
  }
  void End(Conversion result) const;

  // Finish as an engine's callback.
  template <typename T, typename Convert>
  auto Done(Convert convert) const {
    return [sender = *this, convert = std::move(convert)](absl::StatusOr<T> result) {
      sender.Finish(std::move(result), convert);
    };
  }

 private:
  Busy busy_;
  std::shared_ptr<Channel> channel_;
};

// The end that Python holds.
struct Task {
  Task();

  Sender sender() const { return Sender(channel); }

  std::shared_ptr<Channel> channel;
  // `cancel` undoes the work where it can, and `interrupt` keeps what is done. Either may be null.
  std::function<void()> cancel;
  std::function<void()> interrupt;
};

// For a call of the library that blocks. Cancelling the task stops the token.
using Work = absl::AnyInvocable<void(const Sender&, std::stop_token)>;
Task OnThread(Work work);
// For work on recordings, which a caller may start by the thousand. It waits for a free thread.
Task InTurn(Work work);

void BindTasks(nb::module_& module);

}  // namespace parley::python
