#include "cli/common/timings.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/cpu_time.h"
#include "cli/common/seconds.h"

namespace parley::cli {

void Timings::MarkLoaded() { load_ = ToSeconds(ProcessCpuTime()); }

void Timings::AddBatch(const BatchReport& batch) {
  features_ += ToSeconds(batch.features);
  ivectors_ += ToSeconds(batch.ivectors);
  network_ += ToSeconds(batch.network);
  search_ += ToSeconds(batch.search);
  streams_ += batch.streams;
  ++batches_;
}

void Timings::AddFile(double audio_seconds, std::chrono::nanoseconds decoding) {
  audio_ += audio_seconds;
  decode_ += ToSeconds(decoding);
}

std::string Timings::Json() const {
  const double cpu = ToSeconds(ProcessCpuTime());
  // The engine's stages are elapsed time, so on a busy machine they can add up to more.
  const double other =
      std::max(0.0, cpu - load_ - decode_ - features_ - ivectors_ - network_ - search_);
  return absl::StrFormat(
      R"({"audio":%.3f,"wall":%.3f,"cpu":%.3f,"load":%.3f,"decode":%.3f,"features":%.3f,)"
      R"("ivectors":%.3f,"network":%.3f,"search":%.3f,"other":%.3f,"batches":%d,)"
      R"("streams_per_batch":%.2f})"
      "\n",
      audio_.load(), ToSeconds(std::chrono::steady_clock::now() - start_), cpu, load_,
      decode_.load(), features_.load(), ivectors_.load(), network_.load(), search_.load(), other,
      batches_.load(), static_cast<double>(streams_) / std::max<int64_t>(batches_, 1));
}

}  // namespace parley::cli
