// The transcription and translation of uploaded recordings.
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "base/status_macros.h"
#include "frontend/openai/audio/form.h"
#include "frontend/openai/audio/recording_answer.h"
#include "frontend/openai/routes.h"

namespace parley::frontend::openai {
namespace {

// One upload, from its request to its answer. Separate channels go to the model one after the
// other, so that an upload takes no more of the server at a time than any other.
class Recording : public std::enable_shared_from_this<Recording> {
 public:
  Recording(Exchange exchange, serving::ModelHandle model, std::shared_ptr<serving::Upload> file,
            const RecordingOptions& options)
      : exchange_(std::move(exchange)),
        model_(std::move(model)),
        file_(std::move(file)),
        setup_{.options = options.hints.ToOptions(),
               .track = options.track,
               .only_channel = options.separate_channels ? 1 : 0,
               .audio_field = "file"},
        stream_(options.stream),
        answer_(options) {
    setup_.options.segments = true;
    setup_.options.translate = options.task == Task::kTranslate;
  }

  void Submit() {
    exchange_->Submit(model_, {.body = serving::Recognition{setup_, file_}},
                      [self = shared_from_this()](serving::Response response) {
                        const absl::Status status = self->Take(response);
                        if (!status.ok()) self->exchange_->Fail(status);
                      });
  }

 private:
  struct Turn {
    int channel = 0;
    Transcript utterance;
  };

  absl::Status Take(serving::Response& response) {
    PARLEY_RETURN_IF_ERROR(response.status);
    if (auto* utterance = std::get_if<Transcript>(&response.event)) {
      const bool waits = setup_.only_channel > 0 && !utterance->words.empty();
      PARLEY_RETURN_IF_ERROR(waits ? Hold(std::move(*utterance)) : Write(*utterance, 0));
    }
    if (!response.final) return absl::OkStatus();
    if (setup_.only_channel == 0 || setup_.only_channel == file_->channels()) return Finish();
    ++setup_.only_channel;
    Submit();
    return absl::OkStatus();
  }

  // Keeps an utterance until all channels are done, since a later channel may speak earlier.
  absl::Status Hold(Transcript utterance) {
    held_bytes_ += sizeof(Turn) + utterance.text.size() + utterance.words.size() * sizeof(Word);
    PARLEY_RETURN_IF_ERROR(RecordingAnswer::CheckSize(held_bytes_));
    const double start = utterance.words.front().start;
    held_.emplace(start, Turn{setup_.only_channel, std::move(utterance)});
    return absl::OkStatus();
  }

  absl::Status Write(const Transcript& utterance, int channel) {
    PARLEY_ASSIGN_OR_RETURN(const std::string event, answer_.Add(utterance, channel));
    if (!event.empty()) exchange_->SendEvent(event);
    return absl::OkStatus();
  }

  absl::Status Finish() {
    for (const auto& [start, turn] : held_)
      PARLEY_RETURN_IF_ERROR(Write(turn.utterance, turn.channel));
    HttpResponse whole = answer_.Finish(file_->seconds());
    if (stream_) {
      exchange_->SendEvent(whole.body);
      exchange_->SendEvent("[DONE]");
      exchange_->EndStream();
    } else {
      exchange_->Respond(std::move(whole));
    }
    return absl::OkStatus();
  }

  const Exchange exchange_;
  const serving::ModelHandle model_;
  const std::shared_ptr<serving::Upload> file_;
  serving::StreamSetup setup_;
  const bool stream_;
  RecordingAnswer answer_;
  std::multimap<double, Turn> held_;  // by the first word's start
  size_t held_bytes_ = 0;
};

absl::Status Submit(const Exchange& exchange, Form form, Task task) {
  PARLEY_ASSIGN_OR_RETURN(RecordingOptions options, ReadRecordingOptions(form.fields, task));
  PARLEY_ASSIGN_OR_RETURN(
      serving::ModelHandle model,
      FindAudioModel(exchange->site(), options.model, SpeechUse::kRecordings, options.hints));
  std::make_shared<Recording>(exchange, std::move(model), std::move(form.file), std::move(options))
      ->Submit();
  return absl::OkStatus();
}

}  // namespace

void AddRecordingRoutes(Router& router) {
  const auto add = [&](const char* path, Task task) {
    router.Add("POST", path, [task](const Exchange& exchange) {
      ReadForm(exchange, [exchange, task](Form form) {
        const absl::Status status = Submit(exchange, std::move(form), task);
        if (!status.ok()) exchange->Fail(status);
      });
    });
  };
  add("/v1/audio/transcriptions", Task::kTranscribe);
  add("/v1/audio/translations", Task::kTranslate);
}

}  // namespace parley::frontend::openai
