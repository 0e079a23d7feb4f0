// The text of each --format.
#pragma once

#include <memory>
#include <string_view>

#include "cli/transcribe/file_batch.h"
#include "cli/transcribe/spool.h"

namespace parley::cli {

struct FormatOptions {
  // text, json, ctm, srt, vtt or lattice.
  std::string_view format;
  // Whether lines of text start with the recording's name.
  bool with_name = false;
  // Whether each result is complete in itself, so that Drain may follow each Add.
  bool live = false;
};

// The output for one recording. It waits in spools until it is drained.
class Document {
 public:
  // It refers to `input` and `spools`.
  static std::unique_ptr<Document> Create(const FormatOptions& options, const Input& input,
                                          SpoolFile& spools);

  virtual ~Document() = default;

  // Takes what FileListener::OnTranscript gets.
  virtual void Add(int channel, const Transcript& transcript) = 0;
  // Of a recording that failed, only JSON gives anything: the error.
  virtual void Finish(const FileResult& result) = 0;
  virtual absl::Status Drain(ByteSink sink) = 0;
};

}  // namespace parley::cli
