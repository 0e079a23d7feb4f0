#include "frontend/wyoming/speaking.h"

#include <algorithm>

#include "base/errors.h"
#include "base/language.h"
#include "base/quote.h"
#include "base/random_id.h"
#include "base/status_macros.h"
#include "frontend/common/models.h"
#include "media/audio_writer.h"

namespace parley::frontend::wyoming {
namespace {

// The voice of that name, else the first of that language and region, else of that language.
absl::StatusOr<serving::ModelHandle> FindVoice(const Site& site, const Event& event) {
  auto named = FindModel(site, serving::RequestKind::kSynthesis, event.name);
  if (!named.ok() || !event.name.empty() || event.language.empty()) return named;
  for (const auto fold : {FoldedTag, LanguageCode}) {
    for (const serving::ModelHandle& model : LatestModels(site)) {
      const Synthesizer* voice = model->capabilities().synthesizer;
      if (voice != nullptr && fold(voice->info().language) == fold(event.language)) return model;
    }
  }
  return absl::NotFoundError(absl::StrCat("no served voice has the language ",
                                          Quote(event.language),
                                          "; serve one that has it (--model)"));
}

}  // namespace

Speaking::Step Speaking::Take(const Event& event) {
  const bool starts = event.type == "synthesize-start";
  const bool stops = event.type == "synthesize-stop";
  // For older servers, a client repeats a streamed text as a whole.
  if (event.type == "synthesize" && streaming_) return {};
  if (starts && streaming_) {
    return {ErrorEvent(Invalid("a text is still open; send synthesize-stop first"))};
  }
  if (starts || event.type == "synthesize") {
    streaming_ = starts;
    if (const absl::Status status = Open(event); !status.ok()) return {Close(status)};
    return Ask(event.text, !starts);
  }
  if (!stops && event.type != "synthesize-chunk") return {};
  if (!streaming_) return {ErrorEvent(Invalid(event.type, " came before synthesize-start"))};
  streaming_ = !stops;
  owes_stopped_ = stops;
  // The rest of a text that has failed is dropped.
  if (model_ == nullptr) return {Close(absl::OkStatus())};
  return Ask(event.text, stops);
}

absl::Status Speaking::Open(const Event& event) {
  if (!event.text_format.empty() && event.text_format != "text") {
    return Invalid("text_format is ", Quote(event.text_format), "; send plain text");
  }
  PARLEY_ASSIGN_OR_RETURN(model_, FindVoice(site_, event));
  options_ = {.speaker = event.speaker,
              .sample_rate = model_->capabilities().synthesizer->info().sample_rate};
  asked_ = false;
  return absl::OkStatus();
}

Speaking::Step Speaking::Ask(std::string text, bool end) {
  // With one id, a new text takes the slot of one that failed.
  if (sequence_id_.empty()) sequence_id_ = RandomId("text-");
  ending_ = end;
  return {.model = model_,
          .request = serving::Request{.sequence_id = sequence_id_,
                                      .start = !std::exchange(asked_, true),
                                      .end = end,
                                      .tied_to_carrier = true,
                                      .bytes = text.size(),
                                      .body = serving::Synthesis{std::move(text), options_}}};
}

std::string Speaking::Answer(const serving::Response& response) {
  if (response.final) return ending_ || !response.status.ok() ? Close(response.status) : "";
  std::string audio;
  media::AppendS16(std::get<Sound>(response.event).samples, audio);
  const int rate = options_.sample_rate;
  return absl::StrCat(std::exchange(sounding_, true) ? "" : AudioEvent("audio-start", rate, ""),
                      AudioEvent("audio-chunk", rate, audio));
}

std::string Speaking::Close(const absl::Status& status) {
  model_.reset();
  // Before audio-stop, after which a client would take the sound for whole.
  return absl::StrCat(status.ok() ? "" : ErrorEvent(status),
                      std::exchange(sounding_, false) ? EmptyEvent("audio-stop") : "",
                      std::exchange(owes_stopped_, false) ? EmptyEvent("synthesize-stopped") : "");
}

}  // namespace parley::frontend::wyoming
