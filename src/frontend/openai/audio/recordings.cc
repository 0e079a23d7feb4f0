#include "frontend/openai/audio/recordings.h"

#include <string>
#include <utility>

#include "base/status_macros.h"
#include "frontend/openai/audio/form.h"
#include "frontend/openai/audio/recording_answer.h"
#include "frontend/openai/errors.h"

namespace parley::frontend::openai {
namespace {

// Takes the model's responses to one recording.
struct Job {
  void operator()(const serving::Response& response) {
    if (const absl::Status status = Take(response); !status.ok()) exchange->Fail(status);
  }

  absl::Status Take(const serving::Response& response) {
    if (response.status.message().starts_with("file: ")) return WithParam(response.status, "file");
    PARLEY_RETURN_IF_ERROR(BlameHint(response.status));
    for (const Transcript& utterance : response.transcripts) {
      PARLEY_ASSIGN_OR_RETURN(const std::string event, answer->Add(utterance));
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
  // CTM asks for no partial results.
  serving::Request request{.outputs = {"CTM"},
                           .parameters = options.hints.ToParameters(),
                           .plain = true,
                           .upload = form.file};
  request.parameters.emplace_back("segments", true);
  if (task == Task::kTranslate) request.parameters.emplace_back("task", std::string("translate"));
  exchange->Submit(std::move(model), std::move(request),
                   Job{.exchange = exchange,
                       .file = std::move(form.file),
                       .stream = options.stream,
                       .answer = std::make_unique<RecordingAnswer>(std::move(options))});
  return absl::OkStatus();
}

}  // namespace

void ServeRecording(const Exchange& exchange, Task task,
                    std::shared_ptr<serving::UploadedBytes> uploaded) {
  ReadForm(exchange, std::move(uploaded), [exchange, task](Form form) {
    if (const absl::Status status = Submit(exchange, std::move(form), task); !status.ok()) {
      exchange->Fail(status);
    }
  });
}

}  // namespace parley::frontend::openai
