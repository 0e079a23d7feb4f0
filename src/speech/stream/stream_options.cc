#include "speech/stream/stream_options.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/utf8.h"

namespace parley::speech {
namespace {

absl::Status CheckRange(std::string_view name, int value, int low, int high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("'", name, "' is ", value, "; use ", low, " to ", high));
}

}  // namespace

absl::Status CheckRanges(const StreamOptions& options) {
  const std::string keywords = absl::StrJoin(options.keywords, " ");
  if (keywords.size() > StreamOptions::kMaxKeywordBytes || !IsUtf8(keywords)) {
    return absl::InvalidArgumentError(absl::StrCat("'keywords' must be UTF-8 text of at most ",
                                                   StreamOptions::kMaxKeywordBytes, " bytes"));
  }
  PARLEY_RETURN_IF_ERROR(
      CheckRange("alternatives", options.alternatives, 0, StreamOptions::kMaxAlternatives));
  PARLEY_RETURN_IF_ERROR(
      CheckRange("beam_size", options.beam_size, 1, StreamOptions::kMaxBeamSize));
  return CheckRange("endpoint_silence_ms", options.endpoint_silence_ms.value_or(1), 1,
                    StreamOptions::kMaxEndpointSilenceMs);
}

}  // namespace parley::speech
