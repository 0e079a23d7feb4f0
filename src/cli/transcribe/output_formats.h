// The writers of each --format.
#pragma once

#include <memory>
#include <string_view>

#include "cli/common/inputs.h"
#include "cli/transcribe/spool.h"
#include "parley/transcribe.h"
#include "subtitles/cues.h"

namespace parley::cli {

struct FormatOptions {
  // text, json, ctm, csv, srt, vtt or lattice.
  std::string_view format;
  // Whether lines of text start with the recording's name.
  bool with_name = false;
  // Whether each result is complete in itself, so that Drain may follow each Add.
  bool live = false;
  // Whether the document is a file by itself, and not a part of standard output.
  bool own_file = false;
  SubtitleLayout layout;
};

// The output for one recording. It waits in spools until it is drained.
class Document {
 public:
  // `input` and `spools` must outlive the document.
  static std::unique_ptr<Document> Create(const FormatOptions& options, const Input& input,
                                          SpoolFile& spools);

  virtual ~Document() = default;

  // Takes what FileListener::OnTranscript gets.
  virtual void Add(int channel, const Transcript& transcript) = 0;
  // A failed recording has no output, except for its error in JSON.
  virtual void Finish(const FileResult& result) = 0;
  virtual absl::Status Drain(ByteSink sink) = 0;
};

// One line for the recording; or if live, one for each result.
std::unique_ptr<Document> CreateJsonDocument(bool live, const Input& input, SpoolFile& spools);

}  // namespace parley::cli
