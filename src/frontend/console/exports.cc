// POST /parley/export: the subtitles or the table of words that the console's user has corrected.
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "frontend/console/routes.h"
#include "json/json.h"
#include "parley/subtitles.h"
#include "parley/transcribe.h"
#include "subtitles/csv.h"

namespace parley::frontend {
namespace {

Segment ReadSegment(const Json& json) {
  Segment segment{{.final = true}, json.at("channel").get<uint8_t>()};
  for (const Json& word : json.at("words")) {
    Word read{.text = word.at("word"),
              .start = word.at("start"),
              .end = word.at("end"),
              .attached = word.value("attached", false)};
    absl::StrAppend(&segment.text, segment.text.empty() || read.attached ? "" : " ", read.text);
    segment.words.push_back(std::move(read));
  }
  return segment;
}

absl::StatusOr<std::string> Export(std::string_view body) try {
  PARLEY_ASSIGN_OR_RETURN(const Json json, ParseJsonObject(body, "the body"));
  Transcription transcription{.duration = json.at("duration")};
  for (const Json& segment : json.at("segments")) transcription.Add(ReadSegment(segment));
  const std::string format = json.at("format");
  if (format == "srt") return WriteSubtitles(transcription, SubtitleFormat::kSrt);
  if (format == "vtt") return WriteSubtitles(transcription, SubtitleFormat::kVtt);
  if (format != "csv") return Invalid("the format must be srt, vtt or csv");
  const std::string name = json.at("name");
  if (name.size() > 1024) return Invalid("the name has more than 1024 bytes; shorten it");
  std::string table = absl::StrCat(subtitles::kByteOrderMark, subtitles::kCsvHeader);
  for (const Segment& segment : transcription.segments)
    table += subtitles::CsvRow(name, segment.channel, segment);
  return table;
} catch (const Json::exception& error) {
  return Invalid("the body is not a transcript: ", error.what());
}

}  // namespace

void AddExportRoute(Router& router) {
  router.Add("POST", "/parley/export", [](const Exchange& exchange) {
    exchange->ReadBody([exchange](std::string body) {
      exchange->RunAside([body = std::move(body)] { return Export(body); },
                         [exchange](absl::StatusOr<std::string> file) {
                           if (!file.ok()) return exchange->Fail(file.status());
                           exchange->Respond({.content_type = "text/plain; charset=utf-8",
                                              .body = *std::move(file)});
                         });
    });
  });
}

}  // namespace parley::frontend
