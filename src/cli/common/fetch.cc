#include "cli/common/fetch.h"

#include <unistd.h>

#include <algorithm>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <memory>
#include <optional>

#include "absl/strings/str_format.h"
#include "base/log.h"

namespace parley::cli {
namespace {

// A bar on a terminal; elsewhere a log line for each tenth.
class DownloadProgress {
 public:
  ~DownloadProgress() { End(); }

  void Update(uint64_t done, uint64_t total) {
    const uint64_t percent = total == 0 ? 0 : std::min(done, total) * 100 / total;
    const uint64_t step = total == 0 ? done / kBytesPerStepOfUnknown : percent;
    if (shown_ && *shown_ / steps_per_update_ == step / steps_per_update_) return;
    shown_ = step;
    std::string text = absl::StrFormat("%.1f MB", done / 1e6);
    if (total > 0) absl::StrAppendFormat(&text, " of %.1f MB (%d%%)", total / 1e6, percent);
    if (!terminal_) {
      LogInfo(text);
      return;
    }
    namespace option = indicators::option;
    if (!bar_) {
      bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth(40),
                                                       option::Stream(std::cerr));
    }
    bar_->set_option(option::PostfixText(text));
    bar_->set_progress(percent);
  }

  // Leaves the line, so that a message can follow.
  void End() {
    if (bar_ && !bar_->is_completed()) bar_->mark_as_completed();
    bar_.reset();
    shown_.reset();
  }

 private:
  static constexpr uint64_t kBytesPerStepOfUnknown = 1'000'000;

  const bool terminal_ = isatty(STDERR_FILENO) != 0;
  const uint64_t steps_per_update_ = terminal_ ? 1 : 10;
  std::optional<uint64_t> shown_;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

}  // namespace

DownloadObserver ShowDownloads() {
  const auto progress = std::make_shared<DownloadProgress>();
  return {.on_step =
              [progress](std::string_view step) {
                progress->End();
                LogInfo(step);
              },
          .on_bytes = [progress](uint64_t done, uint64_t total) { progress->Update(done, total); }};
}

}  // namespace parley::cli
