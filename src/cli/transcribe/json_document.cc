// Written by hand, because the line of a long recording is never in memory as a whole.
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/spacing.h"
#include "base/status_macros.h"
#include "cli/transcribe/output_formats.h"
#include "json/text.h"

namespace parley::cli {
namespace {

std::string Number(double value) {
  std::string text = absl::StrFormat("%.3f", value);
  while (text.ends_with('0') && !text.ends_with(".0")) text.pop_back();
  return text;
}

template <typename Item, typename Format>
std::string Items(const std::vector<Item>& items, Format format) {
  return absl::StrJoin(items, ",", [&](std::string* out, const Item& i) { *out += format(i); });
}

std::string ChannelField(int channel) {
  return channel == 0 ? "" : absl::StrCat(R"(,"channel":)", channel);
}

std::string LanguageField(std::string_view language) {
  return language.empty() ? "" : R"(,"language":)" + JsonString(language);
}

std::string WordFields(const Word& word) {
  return absl::StrCat(R"("word":)", JsonString(word.text), R"(,"start":)", Number(word.start),
                      R"(,"end":)", Number(word.end), R"(,"confidence":)", Number(word.confidence),
                      word.attached ? R"(,"attached":true)" : "");
}

std::string SegmentFields(int channel, const Transcript& segment) {
  // The speech itself, without the silence that the utterance also covers.
  const bool timed = !segment.words.empty();
  std::string fields =
      absl::StrCat(R"("start":)", Number(timed ? segment.words.front().start : segment.start),
                   R"(,"end":)", Number(timed ? segment.words.back().end : segment.end),
                   R"(,"text":)", JsonString(segment.text), ChannelField(channel));
  if (segment.alternatives.empty()) return fields;
  const auto alternative = [](const Alternative& other) {
    return absl::StrFormat(R"({"text":%s,"score":%s})", JsonString(other.text),
                           Number(other.score));
  };
  return fields + R"(,"alternatives":[)" + Items(segment.alternatives, alternative) + "]";
}

std::string FileFields(const Input& input) {
  return absl::StrCat(R"("file":)", JsonString(input.file),
                      input.listed ? R"(,"key":)" + JsonString(input.key) : "");
}

std::string ErrorLine(const Input& input, const absl::Status& status) {
  return absl::StrCat("{", FileFields(input), R"(,"error":)", JsonString(status.message()), "}\n");
}

class JsonDocument final : public Document {
 public:
  JsonDocument(const Input& input, SpoolFile& spools)
      : input_(input), text_(spools), words_(spools), segments_(spools) {}

  void Add(int channel, const Transcript& transcript) override {
    const std::string text = JsonString(transcript.text);
    text_.AppendItem(SpaceBefore(transcript), text.substr(1, text.size() - 2));
    for (const Word& word : transcript.words) {
      words_.AppendItem(",", absl::StrCat("{", WordFields(word), ChannelField(channel), "}"));
    }
    if (language_.empty()) language_ = transcript.language;
    const std::string other =
        transcript.language == language_ ? "" : LanguageField(transcript.language);
    segments_.AppendItem(",", absl::StrCat("{", SegmentFields(channel, transcript), other, "}"));
  }

  void Finish(const FileResult& result) override { result_ = result; }

  absl::Status Drain(ByteSink sink) override {
    if (!result_.status.ok()) return sink(ErrorLine(input_, result_.status));
    for (const Spool* part : {&text_, &words_, &segments_}) PARLEY_RETURN_IF_ERROR(part->status());
    PARLEY_RETURN_IF_ERROR(
        sink(absl::StrCat("{", FileFields(input_), R"(,"duration":)", Number(result_.duration),
                          LanguageField(language_), R"(,"text":")")));
    PARLEY_RETURN_IF_ERROR(text_.Drain(sink));
    PARLEY_RETURN_IF_ERROR(sink(R"(","words":[)"));
    PARLEY_RETURN_IF_ERROR(words_.Drain(sink));
    PARLEY_RETURN_IF_ERROR(sink(R"(],"segments":[)"));
    PARLEY_RETURN_IF_ERROR(segments_.Drain(sink));
    if (result_.warnings.empty()) return sink("]}\n");
    return sink(absl::StrCat(R"(],"warnings":[)", Items(result_.warnings, JsonString), "]}\n"));
  }

 private:
  const Input& input_;
  Spool text_;
  Spool words_;
  Spool segments_;
  std::string language_;  // of the first segment
  FileResult result_;
};

class LiveJsonDocument final : public Document {
 public:
  explicit LiveJsonDocument(const Input& input) : input_(input) {}

  void Add(int channel, const Transcript& transcript) override {
    const auto word = [](const Word& w) {
      return absl::StrCat("{", WordFields(w), R"(,"settled":)", w.settled ? "true}" : "false}");
    };
    absl::StrAppend(&lines_, R"({"final":)", transcript.final ? "true," : "false,",
                    SegmentFields(channel, transcript), LanguageField(transcript.language),
                    R"(,"words":[)", Items(transcript.words, word), "]}\n");
  }

  void Finish(const FileResult& result) override {
    if (!result.status.ok()) lines_ += ErrorLine(input_, result.status);
  }

  absl::Status Drain(ByteSink sink) override { return sink(std::exchange(lines_, {})); }

 private:
  const Input& input_;
  std::string lines_;
};

}  // namespace

std::unique_ptr<Document> CreateJsonDocument(bool live, const Input& input, SpoolFile& spools) {
  if (live) return std::make_unique<LiveJsonDocument>(input);
  return std::make_unique<JsonDocument>(input, spools);
}

}  // namespace parley::cli
