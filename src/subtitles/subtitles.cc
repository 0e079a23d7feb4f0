#include "parley/subtitles.h"

#include <algorithm>

#include "base/errors.h"
#include "base/status_macros.h"
#include "parley/transcribe.h"
#include "subtitles/writer.h"

namespace parley {
namespace {

constexpr double kYear = 365 * 24 * 3600;

absl::Status CheckTime(double seconds) {
  if (seconds >= 0 && seconds <= kYear) return absl::OkStatus();
  return Invalid("a time is ", seconds, "; use seconds from the start of the recording");
}

}  // namespace

absl::StatusOr<std::string> WriteSubtitles(const Transcription& transcription,
                                           SubtitleFormat format, const SubtitleLayout& layout) {
  PARLEY_RETURN_IF_ERROR(
      CheckRange("max_line_width", layout.max_line_width, 1, SubtitleLayout::kMaxLineWidth));
  PARLEY_RETURN_IF_ERROR(CheckRange("max_lines", layout.max_lines, 1, SubtitleLayout::kMaxLines));
  PARLEY_RETURN_IF_ERROR(CheckTime(transcription.duration));
  subtitles::Writer writer(format, /*live=*/false, layout);
  std::string file;
  for (const Segment& segment : transcription.segments) {
    for (const Word& word : segment.words) {
      PARLEY_RETURN_IF_ERROR(CheckTime(word.start));
      PARLEY_RETURN_IF_ERROR(CheckTime(word.end));
    }
    file += writer.Add(segment, segment.channel);
  }
  return file + writer.Finish(transcription.duration);
}

}  // namespace parley
