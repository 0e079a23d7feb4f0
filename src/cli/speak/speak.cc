#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/files.h"
#include "base/pending_file.h"
#include "base/status_macros.h"
#include "cli/commands.h"
#include "cli/common/voices.h"
#include "media/audio_writer.h"
#include "synthesis/clauses.h"

namespace parley::cli {
namespace {

namespace fs = std::filesystem;

struct SpeakFlags {
  std::vector<std::string> words;
  std::string model = kDefaultVoice;
  std::string output;
  std::string speaker;
  double speed = 1;
};

absl::StatusOr<media::OutputFormat> FormatOf(const std::string& output) {
  const std::string extension = absl::AsciiStrToLower(fs::path(output).extension().string());
  std::vector<std::string> known;
  for (const media::OutputFormat& format : media::OutputFormat::All()) {
    known.push_back(absl::StrCat(".", format.name));
    if (known.back() == (extension.empty() ? ".wav" : extension)) return format;
  }
  return WrongUse(
      absl::StrCat("--output ends in ", extension, "; use ", absl::StrJoin(known, ", ")));
}

// Speaks a text that comes in pieces. Each run of whole clauses is a stream of its own, so that no
// read waits for text, and the text may be of any length.
class Narrator {
 public:
  Narrator(Synthesizer& voice, SynthesisOptions options, media::AudioWriter& writer)
      : voice_(voice), options_(std::move(options)), writer_(writer) {}

  absl::Status Say(std::string_view more, bool last) {
    text_ += more;
    const size_t bytes = last ? text_.size() : synthesis::SpeakableBytes(text_);
    PARLEY_ASSIGN_OR_RETURN(const auto stream, voice_.OpenStream(options_));
    PARLEY_RETURN_IF_ERROR(stream->Push(std::string_view(text_).substr(0, bytes), true));
    text_.erase(0, bytes);
    for (Sound sound; !sound.last;) {
      PARLEY_ASSIGN_OR_RETURN(sound, stream->Read());
      if (sound.samples.empty()) continue;
      has_sound_ = true;
      PARLEY_RETURN_IF_ERROR(writer_.Write(sound.samples, false));
    }
    if (!last) return absl::OkStatus();
    return has_sound_ ? writer_.Write({}, true) : synthesis::NothingToSay();
  }

  absl::Status SayStandardInput() {
    std::array<char, 64 << 10> buffer{};
    for (ssize_t count = -1; count != 0;) {
      count = read(STDIN_FILENO, buffer.data(), buffer.size());
      if (count < 0) return absl::ErrnoToStatus(errno, "cannot read standard input");
      PARLEY_RETURN_IF_ERROR(Say({buffer.data(), static_cast<size_t>(count)}, count == 0));
    }
    return absl::OkStatus();
  }

 private:
  Synthesizer& voice_;
  const SynthesisOptions options_;
  media::AudioWriter& writer_;
  std::string text_;
  bool has_sound_ = false;
};

absl::Status SpeakInto(int fd, bool seekable, const media::OutputFormat& format,
                       const SpeakFlags& flags) {
  PARLEY_ASSIGN_OR_RETURN(const auto voice, LoadSynthesizer(flags.model));
  const int rate = media::AudioWriter::RateFor(format, voice->info().sample_rate);
  media::AudioWriter::Output output{[fd](std::string_view bytes) {
    return WriteAll(fd, bytes) ? absl::OkStatus()
                               : absl::ErrnoToStatus(errno, "cannot write the sound");
  }};
  if (seekable) output.seek = [fd](int64_t offset) { return lseek(fd, offset, SEEK_SET) >= 0; };
  PARLEY_ASSIGN_OR_RETURN(const auto writer, media::AudioWriter::Open(format, rate, output));
  Narrator narrator(*voice, {flags.speaker, static_cast<float>(flags.speed), rate}, *writer);
  const std::string text = absl::StrJoin(flags.words, " ");
  return flags.words.empty() || text == "-" ? narrator.SayStandardInput()
                                            : narrator.Say(text, true);
}

absl::Status Speak(const SpeakFlags& flags) {
  PARLEY_ASSIGN_OR_RETURN(const media::OutputFormat format, FormatOf(flags.output));
  if (flags.output.empty() || flags.output == "-") {
    if (isatty(STDOUT_FILENO) == 0) return SpeakInto(STDOUT_FILENO, false, format, flags);
    return WrongUse("the sound needs a place: add `--output speech.wav`, or `| aplay` to hear it");
  }
  const auto unwritable = [&] {
    return absl::ErrnoToStatus(errno, "cannot write " + flags.output);
  };
  std::error_code ignored;
  const fs::file_status kind = fs::symlink_status(flags.output, ignored);
  if (exists(kind) && !is_regular_file(kind)) {  // a pipe, a device or a link must stay one
    const int fd = open(flags.output.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0) return unwritable();
    const absl::Cleanup closer = [fd] { close(fd); };
    return SpeakInto(fd, lseek(fd, 0, SEEK_CUR) == 0, format, flags);
  }
  PendingFile file(flags.output);
  if (file.fd() < 0) return unwritable();
  PARLEY_RETURN_IF_ERROR(SpeakInto(file.fd(), true, format, flags));
  return file.Publish() ? absl::OkStatus() : unwritable();
}

}  // namespace

Command SpeakCommand() {
  auto flags = std::make_shared<SpeakFlags>();
  return {
      .name = "speak",
      .summary = "Turn text into speech",
      .flags = {{"TEXT", &flags->words,
                 "What to say. Without it, or with -, standard input is spoken as it comes"},
                {"--model SOURCE", &flags->model,
                 "A Piper voice: an .onnx file beside its .onnx.json, or OWNER/NAME:VOICE on the "
                 "Hugging Face hub"},
                {"--output FILE", &flags->output,
                 "A .wav, .mp3, .opus, .ogg, .flac, .aac, .m4a or .pcm file. - is WAV on standard "
                 "output",
                 "-"},
                {"--speaker NAME", &flags->speaker,
                 "The name or number of one of the voice's speakers", "the voice's default"},
                {"--speed X", &flags->speed,
                 Range{SynthesisOptions::kMinSpeed, SynthesisOptions::kMaxSpeed},
                 "How many times as fast as usual to speak"}},
      .run = [flags] { return Speak(*flags); }};
}

}  // namespace parley::cli
