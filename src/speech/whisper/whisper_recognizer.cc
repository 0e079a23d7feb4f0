#include "speech/whisper/whisper_recognizer.h"

#include <algorithm>
#include <new>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "devices/devices.h"
#include "speech/stream/stream_options.h"
#include "speech/whisper/stream.h"

namespace parley::speech {
namespace {

using whisper::Utterance;

// Each endpoint costs a whole window, and a shorter silence lies within words.
constexpr int kShortestPauseMs = 100;

// Clients also send tags with a region, such as "en-US".
std::string CodeOf(std::string_view tag) {
  return absl::AsciiStrToLower(tag.substr(0, tag.find_first_of("-_")));
}

class WhisperRecognizer final : public Recognizer {
 public:
  WhisperRecognizer(std::shared_ptr<whisper::Scheduler> scheduler,
                    const std::vector<std::string>& notes)
      : scheduler_(std::move(scheduler)),
        model_(scheduler_->model()),
        info_{.sample_rate = transformer::LogMel::kSampleRate,
              .precision = model_.storage.precision,
              .notes = model_.storage.Notes(),
              .why_no_lattices = whisper::kWhyNoLattices} {
    info_.notes.insert(info_.notes.end(), notes.begin(), notes.end());
    for (const whisper::Language& language : model_.tokens.languages) {
      info_.languages.push_back(language.code);
    }
  }

  const RecognizerInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<SpeechStream>> OpenStream(const StreamOptions& options) override {
    PARLEY_RETURN_IF_ERROR(CheckRanges(options));
    if (!options.phrases.empty() || !options.boost.empty()) {
      return absl::InvalidArgumentError(
          "Whisper has no graph in which to restrict or boost phrases; name them in 'prompt', or "
          "use a Kaldi model");
    }
    whisper::StreamSetup setup{
        .sample_rate = options.sample_rate == 0 ? info_.sample_rate : options.sample_rate,
        .work_class = options.work_class,
        .instructions = {.translate = options.translate, .beam_size = options.beam_size},
        .utterance = options.segments ? Utterance::kSegment : Utterance::kStream,
        .with_alternative = options.alternatives > 0};
    PARLEY_ASSIGN_OR_RETURN(setup.instructions.language, FindLanguage(options));
    PARLEY_ASSIGN_OR_RETURN(setup.instructions.prompt, EncodePrompt(options));
    setup.instructions.candidates = FindCandidates(options.languages);
    if (options.segments &&
        (options.work_class != WorkClass::kFiles || options.endpoint_silence_ms)) {
      setup.utterance = Utterance::kWindow;
      setup.pauses.cut = true;
    }
    if (const std::optional<int> silence = options.endpoint_silence_ms) {
      setup.pauses.frames = std::max(*silence, kShortestPauseMs) * whisper::kFramesInSecond / 1000;
    }
    PARLEY_ASSIGN_OR_RETURN(media::Resampler resampler,
                            media::Resampler::Create(setup.sample_rate, info_.sample_rate));
    return whisper::MakeStream(scheduler_, std::move(setup), std::move(resampler));
  }

 private:
  std::vector<int> FindCandidates(const std::vector<std::string>& tags) const {
    std::set<std::string> codes;
    for (const std::string& tag : tags) codes.insert(CodeOf(tag));
    std::vector<int> candidates;
    for (int index = 0; index < std::ssize(info_.languages); ++index) {
      if (codes.contains(info_.languages[index])) candidates.push_back(index);
    }
    return candidates;
  }

  absl::StatusOr<std::optional<int>> FindLanguage(const StreamOptions& options) const {
    const std::string code = CodeOf(options.language);
    if (options.language.empty() || code == "auto") {
      return model_.tokens.multilingual ? std::nullopt : std::optional(0);
    }
    const auto found = std::ranges::find(info_.languages, code);
    if (found != info_.languages.end()) return found - info_.languages.begin();
    return absl::InvalidArgumentError(
        absl::StrCat("'language' is none that this model knows; leave it out, or use one of ",
                     absl::StrJoin(info_.languages, ", ")));
  }

  // The end of the prompt, which leaves half of the decoder's positions to the text.
  absl::StatusOr<std::vector<text::TokenId>> EncodePrompt(const StreamOptions& options) const {
    std::string prompt = options.prompt;
    if (prompt.size() > StreamOptions::kMaxPromptBytes || !IsUtf8(prompt)) {
      return absl::InvalidArgumentError(absl::StrCat("'prompt' must be UTF-8 text of at most ",
                                                     StreamOptions::kMaxPromptBytes, " bytes"));
    }
    absl::StripAsciiWhitespace(&prompt);
    if (!options.keywords.empty()) {
      absl::StrAppend(&prompt, prompt.empty() ? "" : " ", absl::StrJoin(options.keywords, ", "),
                      ".");
    }
    if (prompt.empty()) return std::vector<text::TokenId>();
    PARLEY_ASSIGN_OR_RETURN(std::vector<text::TokenId> tokens,
                            model_.tokens.tokenizer->Encode(absl::StrCat(" ", prompt), false));
    std::erase_if(tokens, [&](text::TokenId token) { return !model_.tokens.IsText(token); });
    const int most = std::min<int>(model_.shape.positions / 2 - 1, std::ssize(tokens));
    tokens.erase(tokens.begin(), tokens.end() - most);
    return tokens;
  }

  const std::shared_ptr<whisper::Scheduler> scheduler_;
  const whisper::Model& model_;
  RecognizerInfo info_;
};

}  // namespace

bool IsWhisperFolder(const std::filesystem::path& folder) {
  const auto config = transformer::ModelConfig::Read(folder / "config.json");
  return config.ok() && config->Text("model_type", "") == "whisper";
}

absl::StatusOr<std::unique_ptr<Recognizer>> LoadWhisper(const std::filesystem::path& folder,
                                                        const RecognizerOptions& options,
                                                        Executor& executor) try {
  if (!options.kaldi_options.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(folder.string(), " is a Whisper model, which has no Kaldi option '",
                     options.kaldi_options.begin()->first, "'; leave it out"));
  }
  PARLEY_ASSIGN_OR_RETURN(const Placement placement, Place(options.device, options.precision));
  PARLEY_ASSIGN_OR_RETURN(auto model,
                          whisper::Model::Load(folder, {placement.precision, options.cache_dir},
                                               placement.device, executor));
  return std::make_unique<WhisperRecognizer>(
      std::make_shared<whisper::Scheduler>(std::move(model), executor, options.on_batch),
      placement.notes);
} catch (const std::exception& error) {
  return StatusFromException(error, absl::StrCat("out of memory while loading ", folder.string(),
                                                 "; use a lower precision or a smaller model"));
}

}  // namespace parley::speech
