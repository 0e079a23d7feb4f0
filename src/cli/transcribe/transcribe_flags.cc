#include "cli/transcribe/transcribe_flags.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "cli/common/inputs.h"
#include "cli/transcribe/phrase_files.h"

namespace parley::cli {

std::vector<Flag> TranscribeFlags::CommonFlags() {
  return {Required({"FILE", &files,
                    "Audio or video files, folders of them, or Kaldi lists (NAME.scp or scp:FILE); "
                    "- is standard input"}),
          {"--model SOURCE", &model,
           "A model's folder, or a name that `parley pull` takes; with --server, its name there",
           "Parakeet where it knows the language, and otherwise Whisper base. With "
           "--server, its only speech model will do too"},
          {"--format", &format, Choices{"text", "json", "ctm", "csv", "srt", "vtt", "lattice"},
           "text and json give a line for each recording, csv one for each segment, and ctm one "
           "for each word. srt and vtt are subtitles, and lattice is a binary Kaldi archive"},
          {"--output-dir DIR", &output_dir,
           "Write a file for each recording here. A rerun skips those that are done",
           "standard output"},
          LanguageCodeFlag(&stream.language),
          {"--live", &live,
           "Read one recording, usually a pipe, and print each utterance as it ends. Partial "
           "results go to standard error, or with --format json to standard output"},
          server.AddressFlag(
              "Send the audio to `parley serve`, at its gRPC port, instead of loading a model")};
}

std::vector<FlagGroup> TranscribeFlags::Groups() {
  const FlagGroup results = {
      "Results",
      {{"--separate-channels", &separate_channels,
        "Transcribe each channel by itself, instead of their mix"},
       {"--track N", &track, Range{.min = 1}, "The sound track of a file that has several",
        "the main one, or if that is silent, the first with sound"},
       EndpointSilenceFlag(&stream.endpoint_silence_ms),
       {"--alternatives N", &stream.alternatives, Range{0, StreamOptions::kMaxAlternatives},
        "With --format json, list each segment's N best hypotheses and their log-likelihoods. "
        "Only Kaldi gives more than one"},
       {"--max-line-width N", &max_line_width, Range{1, SubtitleLayout::kMaxLineWidth},
        "The most characters in a line of subtitles; a wide one, as in Chinese, counts twice",
        SubtitleLayout().max_line_width},
       {"--max-lines N", &max_lines, Range{1, SubtitleLayout::kMaxLines},
        "The most lines in a cue of subtitles", SubtitleLayout().max_lines},
       {"--reference FILE", &reference,
        "Print the word error rate to standard error. Each line of FILE is a recording's key or "
        "name and then its words; for one recording, the words alone will do"},
       {"--no-progress", &no_progress,
        "Show no progress bar, and log no progress where standard error is not a terminal"},
       {"--timings", &timings,
        "Print the seconds spent in each stage to standard error, as a line of JSON"}}};
  const FlagGroup decoding = {
      "Decoding",
      {{"--boost FILE", &boost,
        absl::StrCat("Favour these phrases: one on each line with an optional weight from ",
                     -StreamOptions::kMaxBoost, " to ", StreamOptions::kMaxBoost, ", by default ",
                     kDefaultBoost, "; or a JSON object of weights. Not for Whisper alone")},
       {"--translate", &stream.translate,
        "Have Whisper write English, whatever language is spoken"},
       {"--prompt TEXT", &stream.prompt,
        "Text whose spelling and style Whisper follows. With it the default model uses only "
        "Whisper, so prefer --boost for names"},
       {"--beam-size N", &stream.beam_size, Range{1, StreamOptions::kMaxBeamSize},
        "The hypotheses that beam search keeps; 1 is greedy decoding. Not for Kaldi",
        "5 for Whisper; else 1, or 4 with --boost"}}};
  FlagGroup kaldi = engine.KaldiGroup();
  kaldi.flags.insert(
      kaldi.flags.begin(),
      {"--phrases FILE", &phrases,
       "Recognise only these phrases: one on each line, or a JSON list. [unk] stands for any "
       "other speech. The model needs a lookahead graph"});
  return {results,
          decoding,
          kaldi,
          engine.NemotronGroup(),
          raw.Group(),
          engine.HardwareGroup(),
          server.AccessGroup()};
}

bool TranscribeFlags::several() const {
  return files.size() > 1 || std::ranges::any_of(files, IsCollection);
}

SubtitleLayout TranscribeFlags::layout() const {
  const SubtitleLayout usual;
  return {max_line_width.value_or(usual.max_line_width), max_lines.value_or(usual.max_lines)};
}

absl::Status TranscribeFlags::CheckUse() const {
  const auto from_stdin = std::ranges::count(files, "-");
  if (from_stdin == 1) PARLEY_RETURN_IF_ERROR(CheckAudioIsPiped());
  const bool prints = output_dir.empty();
  const bool has_cues = format == "srt" || format == "vtt";
  const std::pair<bool, const char*> conflicts[] = {
      {from_stdin > 1, "standard input (-) can be read only once"},
      {format == "lattice" && prints && isatty(STDOUT_FILENO) != 0,
       "lattices are binary; redirect the output to a file or a pipe"},
      {has_cues && prints && several(),
       "subtitles need a file for each recording; add --output-dir DIR"},
      {(max_line_width || max_lines) && !has_cues,
       "--max-line-width and --max-lines need --format srt or vtt"},
      {stream.alternatives > 0 && format != "json", "--alternatives needs --format json"},
      {!IsUtf8(stream.prompt) || !IsUtf8(stream.language),
       "--prompt and --language must be UTF-8 text"},
      {live && several(), "--live takes one recording, such as - for standard input"},
      {live && !prints, "--live prints its results; redirect them instead of using --output-dir"},
      {live && format == "lattice", "--live cannot give lattices; choose another --format"},
      {separate_channels && !reference.empty(),
       "--reference has one text for each recording; leave out --separate-channels"},
      {server.has_address() && engine.tunes_recognizer(),
       "with --server, give --device, --precision, --second-pass, --lookahead-ms and Kaldi's "
       "options to `parley serve`"},
  };
  for (const auto& [applies, message] : conflicts) {
    if (applies) return WrongUse(message);
  }
  PARLEY_RETURN_IF_ERROR(raw.CheckUse());
  return server.CheckUse();
}

}  // namespace parley::cli
