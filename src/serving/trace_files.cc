#include "serving/trace_files.h"

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace parley::serving {

void TraceFiles::Append(std::string_view objects, int64_t log_frequency) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  if (const absl::Status status = Write(objects, log_frequency); !status.ok()) {
    stopped_ = true;
    LogWarning(absl::StrCat("no more traces are written: ", status.message()));
  }
}

absl::Status TraceFiles::Write(std::string_view objects, int64_t log_frequency) {
  bytes_ += objects.size();
  if (bytes_ > max_bytes_) {
    return absl::ResourceExhaustedError(absl::StrCat("they have reached ", max_bytes_,
                                                     " bytes (--trace-config triton,max-bytes=N)"));
  }
  if (path_.empty()) {
    LogInfo(absl::StrCat("trace: [", objects, "]"));
    return absl::OkStatus();
  }
  List& list = log_frequency > 0 ? numbered_ : whole_;
  if (log_frequency > 0 && list.traces >= log_frequency) list = {};
  if (list.traces++ == 0) {
    list.file.open(log_frequency > 0 ? absl::StrCat(path_.string(), ".", next_number_++)
                                     : path_.string());
    list.file << "[{\"parley_trace_version\":" << kFormatVersion << "}";
  } else {
    list.file.seekp(-1, std::ios::cur);  // over the closing bracket
  }
  list.file << ",\n" << objects << "]" << std::flush;
  if (list.file) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot write ", path_.string()));
}

}  // namespace parley::serving
