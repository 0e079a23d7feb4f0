#include "cli/transcribe/transcribe_flags.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "cli/common/inputs.h"

namespace parley::cli {

std::vector<Flag> TranscribeFlags::Table() {
  std::vector<Flag> flags = {
      {.name = "FILE",
       .help = "Audio or video files, folders or wav.scp lists; - is standard input",
       .value = &files,
       .required = true},
      {.name = "--model",
       .help = absl::StrCat("A model's folder or published name (default: ", kDefaultSpeechModel,
                            "); with --server, its name there"),
       .value = &model,
       .value_name = "SOURCE"},
      {.name = "--format",
       .help = "What to print",
       .value = &format,
       .choices = {"text", "json", "ctm", "srt", "vtt", "lattice"}},
      {.name = "--output-dir",
       .help = "Write a file for each recording here, and skip those that are done",
       .value = &output_dir,
       .value_name = "DIR"},
      {.name = "--reference",
       .help = "Print the word error rate against this: a key and its words a line",
       .value = &reference,
       .value_name = "FILE"},
      {.name = "--live", .help = "Show words as they are spoken", .value = &live},
      {.name = "--separate-channels",
       .help = "Transcribe each channel by itself",
       .value = &separate_channels},
      {.name = "--language",
       .help = "The spoken language, such as de (default: Whisper detects it)",
       .value = &language,
       .value_name = "CODE"},
      {.name = "--translate", .help = "Have Whisper write English", .value = &translate},
      {.name = "--prompt",
       .help = "Text whose spelling and style Whisper follows, such as a list of names",
       .value = &prompt,
       .value_name = "TEXT"},
      NumberFlag("--beam-size", "How many texts Whisper weighs at once", &beam_size, 1,
                 StreamOptions::kMaxBeamSize),
      {.name = "--phrases",
       .help = "Recognise only these: a phrase a line, or a JSON list",
       .value = &phrases,
       .value_name = "FILE"},
      {.name = "--boost",
       .help = "Favour these: a phrase and an optional weight a line, or a JSON object",
       .value = &boost,
       .value_name = "FILE"},
      {.name = "--alternatives",
       .help = "List the N best texts of each segment in JSON",
       .value = &alternatives,
       .value_name = "N",
       .range = {{0, 100}}},
      {.name = "--endpoint-silence-ms",
       .help = "The pause that ends a segment (default: the model's)",
       .value = &endpoint_silence_ms,
       .value_name = "MS",
       .range = {{1, 60'000}}},
      {.name = "--no-progress", .help = "Show no progress bar", .value = &no_progress},
      {.name = "--timings",
       .help = "Print the seconds of each stage to standard error, as JSON",
       .value = &timings}};
  raw.AddTo(flags);
  server.AddTo(flags, "Send the audio to this server's gRPC port");
  engine.AddTo(flags);
  return flags;
}

bool TranscribeFlags::several() const {
  return files.size() > 1 || std::ranges::any_of(files, IsCollection);
}

absl::Status TranscribeFlags::CheckUse() const {
  const auto from_stdin = std::ranges::count(files, "-");
  const bool prints = output_dir.empty();
  const std::pair<bool, const char*> faults[] = {
      {from_stdin > 1, "standard input (-) can be read only once"},
      {from_stdin == 1 && isatty(STDIN_FILENO) != 0,
       "standard input is a terminal; pipe audio into it, or name a file"},
      {format == "lattice" && prints && isatty(STDOUT_FILENO) != 0,
       "lattices are binary; redirect the output to a file or a pipe"},
      {(format == "srt" || format == "vtt") && prints && several(),
       "subtitles need a file for each recording; add --output-dir DIR"},
      {alternatives > 0 && format != "json", "--alternatives needs --format json"},
      {!IsUtf8(prompt) || !IsUtf8(language), "--prompt and --language must be UTF-8 text"},
      {live && several(), "--live takes one recording, such as - for standard input"},
      {live && !prints, "--live prints its results; redirect them instead of using --output-dir"},
      {live && format == "lattice", "--live cannot give lattices; choose another --format"},
      {separate_channels && !reference.empty(),
       "--reference has one text for each recording; leave out --separate-channels"},
      {server.has_address() && engine.tunes_recognizer(),
       "with --server, give --device, --precision, --second-pass and Kaldi's options to `parley "
       "serve`"},
  };
  for (const auto& [applies, message] : faults) {
    if (applies) return WrongUse(message);
  }
  PARLEY_RETURN_IF_ERROR(raw.CheckUse());
  return server.CheckUse();
}

}  // namespace parley::cli
