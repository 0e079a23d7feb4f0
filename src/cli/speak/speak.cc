#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "cli/commands.h"
#include "cli/common/fetch.h"
#include "cli/common/sound_file.h"
#include "synthesis/clauses.h"

namespace parley::cli {
namespace {

struct SpeakFlags {
  std::vector<std::string> words;
  std::string model = kDefaultVoice;
  std::string output;
  std::string speaker;
  double speed = 1;
};

// Speaks a text that comes in pieces. Each run of whole clauses is a stream of its own, so that no
// read waits for text, and the text may be of any length.
class Narrator {
 public:
  Narrator(Synthesizer& voice, SynthesisOptions options, SoundFile& file)
      : voice_(voice), options_(std::move(options)), file_(file) {}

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
      PARLEY_RETURN_IF_ERROR(file_.Write(sound.samples));
    }
    if (!last) return absl::OkStatus();
    return has_sound_ ? file_.Finish() : synthesis::NothingToSay();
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
  SoundFile& file_;
  std::string text_;
  bool has_sound_ = false;
};

absl::Status Speak(const SpeakFlags& flags) {
  PARLEY_ASSIGN_OR_RETURN(const auto file, SoundFile::Open(flags.output));
  PARLEY_ASSIGN_OR_RETURN(const auto voice, LoadSynthesizer(flags.model, ShowDownloads()));
  const int rate = media::AudioWriter::RateFor(file->format(), voice->info().sample_rate);
  PARLEY_RETURN_IF_ERROR(file->Begin(rate));
  Narrator narrator(*voice, {flags.speaker, static_cast<float>(flags.speed), rate}, *file);
  const std::string text = absl::StrJoin(flags.words, " ");
  return flags.words.empty() || text == "-" ? narrator.SayStandardInput()
                                            : narrator.Say(text, true);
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
