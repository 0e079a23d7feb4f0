// The transcription and translation of uploaded recordings.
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

// Takes the model's responses to one recording.
struct RecordingReply {
  void operator()(const serving::Response& response) {
    if (const absl::Status status = Take(response); !status.ok()) exchange->Fail(status);
  }

  absl::Status Take(const serving::Response& response) {
    PARLEY_RETURN_IF_ERROR(response.status);
    if (const auto* utterance = std::get_if<Transcript>(&response.event)) {
      PARLEY_ASSIGN_OR_RETURN(const std::string event, answer->Add(*utterance));
      if (!event.empty()) exchange->SendEvent(event);
    }
    if (!response.final) return absl::OkStatus();
    HttpResponse whole = answer->Finish(file->seconds());
    if (stream) {
      exchange->SendEvent(whole.body);
      exchange->SendEvent("[DONE]");
      exchange->EndStream();
    } else {
      exchange->Respond(std::move(whole));
    }
    return absl::OkStatus();
  }

  Exchange exchange;
  std::shared_ptr<const serving::Upload> file;
  bool stream;
  std::unique_ptr<RecordingAnswer> answer;
};

absl::Status Submit(const Exchange& exchange, Form form, Task task) {
  PARLEY_ASSIGN_OR_RETURN(RecordingOptions options, ReadRecordingOptions(form.fields, task));
  PARLEY_ASSIGN_OR_RETURN(serving::ModelHandle model,
                          FindAudioModel(exchange->site(), options.model, SpeechUse::kRecordings));
  serving::StreamSetup setup{.options = options.hints.ToOptions(), .audio_field = "file"};
  setup.options.segments = true;
  setup.options.translate = task == Task::kTranslate;
  serving::Request request{.body = serving::Recognition{std::move(setup), form.file}};
  exchange->Submit(std::move(model), std::move(request),
                   RecordingReply{.exchange = exchange,
                                  .file = std::move(form.file),
                                  .stream = options.stream,
                                  .answer = std::make_unique<RecordingAnswer>(std::move(options))});
  return absl::OkStatus();
}

}  // namespace

void AddRecordingRoutes(Router& router) {
  const auto uploaded = std::make_shared<serving::UploadedBytes>(0);
  const auto add = [&](const char* path, Task task) {
    router.Add("POST", path, [uploaded, task](const Exchange& exchange) {
      ReadForm(exchange, uploaded, [exchange, task](Form form) {
        const absl::Status status = Submit(exchange, std::move(form), task);
        if (!status.ok()) exchange->Fail(status);
      });
    });
  };
  add("/v1/audio/transcriptions", Task::kTranscribe);
  add("/v1/audio/translations", Task::kTranslate);
}

}  // namespace parley::frontend::openai
