#include "cli/transcribe/output_formats.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/spacing.h"
#include "subtitles/csv.h"
#include "subtitles/writer.h"

namespace parley::cli {
namespace {

// A format that is written from start to end, and has no partial results.
class SequentialDocument : public Document {
 public:
  SequentialDocument(const Input& input, SpoolFile& spools) : key_(input.key), spool_(spools) {}

  void Add(int channel, const Transcript& transcript) final {
    if (transcript.final) spool_.Append(Utterance(channel, transcript));
  }
  void Finish(const FileResult& result) final {
    failed_ = !result.status.ok();
    spool_.Append(Ending(result.duration));
  }
  absl::Status Drain(ByteSink sink) final {
    return failed_ ? absl::OkStatus() : spool_.Drain(sink);
  }

 protected:
  const std::string& key_;

 private:
  virtual std::string Utterance(int channel, const Transcript& utterance) = 0;
  virtual std::string Ending(double /*duration*/) { return ""; }

  Spool spool_;
  bool failed_ = false;
};

class TextDocument final : public SequentialDocument {
 public:
  TextDocument(const FormatOptions& options, const Input& input, SpoolFile& spools)
      : SequentialDocument(input, spools), line_each_(options.live) {
    if (!options.with_name) return;
    prefix_ = input.listed ? input.key : input.file;
    std::ranges::replace_if(prefix_, absl::ascii_iscntrl, '?');
    prefix_ += '\t';
  }

 private:
  std::string Utterance(int channel, const Transcript& utterance) override {
    const bool first = !std::exchange(started_, true);
    line_each_ |= channel != 0;
    if (!line_each_) return absl::StrCat(first ? prefix_ : SpaceBefore(utterance), utterance.text);
    const std::string label = channel == 0 ? "" : absl::StrCat("[", channel, "] ");
    return absl::StrCat(prefix_, label, utterance.text, "\n");
  }
  std::string Ending(double /*duration*/) override {
    return line_each_ ? "" : started_ ? "\n" : prefix_ + "\n";
  }

  std::string prefix_;
  bool line_each_;
  bool started_ = false;
};

class CtmDocument final : public SequentialDocument {
 public:
  using SequentialDocument::SequentialDocument;

 private:
  std::string Utterance(int channel, const Transcript& utterance) override {
    std::string lines;
    for (const Word& word : utterance.words) {
      absl::StrAppendFormat(&lines, "%s %d %.2f %.2f %s %.2f\n", key_, std::max(channel, 1),
                            word.start, word.end - word.start, word.text, word.confidence);
    }
    return lines;
  }
};

// On standard output, all recordings share one header, which is not theirs to write.
class CsvDocument final : public SequentialDocument {
 public:
  CsvDocument(const FormatOptions& options, const Input& input, SpoolFile& spools)
      : SequentialDocument(input, spools),
        file_(input.listed || input.file == "-" ? input.key : input.file) {
    if (options.own_file) header_ = absl::StrCat(subtitles::kByteOrderMark, subtitles::kCsvHeader);
  }

 private:
  std::string Utterance(int channel, const Transcript& utterance) override {
    return std::exchange(header_, {}) + subtitles::CsvRow(file_, channel, utterance);
  }
  std::string Ending(double /*duration*/) override { return header_; }

  const std::string file_;
  std::string header_;  // until it is written
};

// Entries of a binary Kaldi archive.
class LatticeDocument final : public SequentialDocument {
 public:
  using SequentialDocument::SequentialDocument;

 private:
  std::string Utterance(int channel, const Transcript& utterance) override {
    if (utterance.lattice.empty()) return "";
    const std::string suffix = channel == 0 ? "" : absl::StrCat("-ch", channel);
    return absl::StrCat(key_, suffix, " ", utterance.lattice);
  }
};

class SubtitleDocument final : public SequentialDocument {
 public:
  SubtitleDocument(const FormatOptions& options, const Input& input, SpoolFile& spools)
      : SequentialDocument(input, spools),
        writer_(options.format == "vtt" ? SubtitleFormat::kVtt : SubtitleFormat::kSrt, options.live,
                options.layout) {}

 private:
  std::string Utterance(int channel, const Transcript& utterance) override {
    return writer_.Add(utterance, channel);
  }
  std::string Ending(double duration) override { return writer_.Finish(duration); }

  subtitles::Writer writer_;
};

}  // namespace

std::unique_ptr<Document> Document::Create(const FormatOptions& options, const Input& input,
                                           SpoolFile& spools) {
  if (options.format == "json") return CreateJsonDocument(options.live, input, spools);
  if (options.format == "ctm") return std::make_unique<CtmDocument>(input, spools);
  if (options.format == "csv") return std::make_unique<CsvDocument>(options, input, spools);
  if (options.format == "lattice") return std::make_unique<LatticeDocument>(input, spools);
  if (options.format == "text") return std::make_unique<TextDocument>(options, input, spools);
  return std::make_unique<SubtitleDocument>(options, input, spools);
}

}  // namespace parley::cli
