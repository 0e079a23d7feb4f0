#include "frontend/openai/audio/recording_answer.h"

#include <unicode/uloc.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/errors.h"
#include "base/spacing.h"
#include "base/status_macros.h"
#include "frontend/openai/errors.h"
#include "json/text.h"

namespace parley::frontend::openai {
namespace {

constexpr const char* kPlainText = "text/plain; charset=utf-8";

// A language's name as Whisper spells it: in English and in lower case.
std::string LanguageName(const std::string& code) {
  // The languages for which ICU has another name.
  constexpr auto kOwnNames =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"bn", "bengali"},
                                                                    {"jw", "javanese"},
                                                                    {"mi", "maori"},
                                                                    {"my", "myanmar"},
                                                                    {"nn", "nynorsk"},
                                                                    {"tl", "tagalog"}});
  if (code.empty()) return "";
  for (const auto& [own_code, name] : kOwnNames) {
    if (code == own_code) return std::string(name);
  }
  std::array<UChar, 64> name{};
  UErrorCode error = U_ZERO_ERROR;
  const int length = uloc_getDisplayLanguage(code.c_str(), "en", name.data(), name.size(), &error);
  if (U_FAILURE(error) || std::ranges::any_of(name, [](UChar c) { return c > 127; })) return code;
  return absl::AsciiStrToLower(std::string(name.begin(), name.begin() + length));
}

// Whisper's measure of how much a text repeats itself.
double CompressionRatio(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::vector<Bytef> packed(size);
  const int result =
      compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size());
  return result == Z_OK ? static_cast<double>(text.size()) / size : 1;
}

// Rounded down to milliseconds, so that no time lies beyond the audio.
std::string Time(double seconds) {
  return absl::StrFormat("%.3f", std::floor(seconds * 1000 + 1e-3) / 1000);
}

std::string ChannelMember(int channel) {
  return channel > 0 ? absl::StrCat(R"(,"channel":)", channel) : "";
}

}  // namespace

RecordingAnswer::RecordingAnswer(RecordingOptions options)
    : options_(std::move(options)),
      transcript_(options_.logprobs &&
                  (options_.stream || options_.format == ResponseFormat::kJson)),
      subtitles_(options_.format == ResponseFormat::kVtt ? SubtitleFormat::kVtt
                                                         : SubtitleFormat::kSrt) {}

absl::StatusOr<std::string> RecordingAnswer::Add(const Transcript& utterance, int channel) {
  warnings_.insert(utterance.warnings.begin(), utterance.warnings.end());
  if (utterance.words.empty()) return "";
  const size_t text_before = transcript_.text().size();
  const size_t logprobs_before = transcript_.logprobs().size();
  if (std::exchange(channel_, channel) != channel) transcript_.StartTurn(channel);
  transcript_.Add(utterance);
  if (options_.format == ResponseFormat::kSrt || options_.format == ResponseFormat::kVtt) {
    cues_ += subtitles_.Add(utterance, channel);
  } else if (options_.format == ResponseFormat::kVerboseJson || channel > 0) {
    AddTimes(utterance, channel);
  }
  PARLEY_RETURN_IF_ERROR(CheckSize(transcript_.text().size() + transcript_.logprobs().size() +
                                   cues_.size() + words_.size() + segments_.size()));
  if (!options_.stream) return "";
  std::string event =
      absl::StrCat(R"({"type":"transcript.text.delta","delta":)",
                   JsonString(transcript_.text().substr(text_before)), ChannelMember(channel));
  if (options_.logprobs) {
    const size_t comma = logprobs_before > 0 ? 1 : 0;
    absl::StrAppend(&event, R"(,"logprobs":[)",
                    transcript_.logprobs().substr(logprobs_before + comma), "]");
  }
  return event + "}";
}

absl::Status RecordingAnswer::CheckSize(size_t bytes) {
  if (bytes <= kMaxBytes) return absl::OkStatus();
  return Blame("file", Invalid("the transcript has more than ", kMaxBytes,
                               " bytes; send the recording in parts"));
}

void RecordingAnswer::AddTimes(const Transcript& utterance, int channel) {
  double logprob = 0;
  for (const Word& word : utterance.words) {
    logprob += LogProbability(word) / std::ssize(utterance.words);
    if (!options_.word_times) continue;
    AppendItem(absl::StrFormat(R"({"word":%s,"start":%s,"end":%s%s})", JsonString(word.text),
                               Time(word.start), Time(word.end), ChannelMember(channel)),
               words_);
  }
  if (!options_.segment_times) return;
  AppendItem(absl::StrFormat(R"({"id":%d,"seek":0,"start":%s,"end":%s,"text":%s,"tokens":[],)"
                             R"("temperature":0.0,"avg_logprob":%.5f,"compression_ratio":%.5f,)"
                             R"("no_speech_prob":0.0%s})",
                             segment_count_++, Time(utterance.words.front().start),
                             Time(utterance.words.back().end),
                             JsonString(absl::StrCat(SpaceBefore(utterance), utterance.text)),
                             logprob, CompressionRatio(utterance.text), ChannelMember(channel)),
             segments_);
}

std::string RecordingAnswer::VerboseMembers(double seconds) const {
  const bool translates = options_.task == Task::kTranslate;
  std::string language = options_.hints.language;
  if (!transcript_.languages().empty()) language = transcript_.languages().front();
  std::string members = absl::StrFormat(
      R"(,"task":"%s","language":%s,"duration":%s)", translates ? "translate" : "transcribe",
      JsonString(LanguageName(translates ? "en" : language)), Time(seconds));
  return members;
}

HttpResponse RecordingAnswer::Finish(double seconds) {
  using enum ResponseFormat;
  if (options_.format == kSrt || options_.format == kVtt) {
    return {.content_type = options_.format == kVtt ? "text/vtt; charset=utf-8" : kPlainText,
            .body = std::move(cues_ += subtitles_.Finish(seconds))};
  }
  if (options_.format == kText && !options_.stream) {
    return {.content_type = kPlainText, .body = transcript_.text() + "\n"};
  }
  std::string json = absl::StrCat(options_.stream ? R"({"type":"transcript.text.done",)" : "{",
                                  R"("text":)", JsonString(transcript_.text()));
  json += options_.format == kVerboseJson ? VerboseMembers(seconds) : transcript_.Details();
  if (options_.format == kVerboseJson || options_.separate_channels) {
    if (options_.segment_times) absl::StrAppend(&json, R"(,"segments":[)", segments_, "]");
    if (options_.word_times) absl::StrAppend(&json, R"(,"words":[)", words_, "]");
  }
  // The usage of a stream can only be in tokens, so it is left out.
  if (!options_.stream) json += UsageMember(seconds);
  if (!warnings_.empty()) {
    json += R"(,"warnings":)" + JsonStrings(std::vector(warnings_.begin(), warnings_.end()));
  }
  return {.body = std::move(json += '}')};
}

}  // namespace parley::frontend::openai
