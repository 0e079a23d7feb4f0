#include "serving/models/voice/voice_sequence.h"

#include <algorithm>

#include "base/status_macros.h"
#include "serving/catch.h"
#include "serving/errors.h"
#include "serving/models/speech/parameters.h"
#include "serving/models/voice/voice_outputs.h"

namespace parley::serving {
namespace {

// While a client has this much left to read, the pieces of an answer are joined instead of sent.
constexpr size_t kMaxStreamedAheadBytes = 64 << 10;

std::optional<std::string_view> OutputOf(const Response& response, std::string_view name) {
  const auto tensor = std::ranges::find(response.outputs, name, &Tensor::name);
  if (tensor == response.outputs.end()) return std::nullopt;
  std::string_view data = tensor->data;
  return TakeBytesElement(data);
}

}  // namespace

// One request, until its final response.
struct VoiceSequence::Job {
  void Respond(const absl::StatusOr<VoiceEvent>& event) {
    const bool is_piece = event.ok() && event->kind == VoiceEvent::Kind::kAnswer;
    if (is_piece) {
      held.turn = event->turn;
      held.text += event->text;
      if (carrier != nullptr && carrier->unsent_bytes() > kMaxStreamedAheadBytes) return;
    }
    if (!held.text.empty()) Send(held);
    held.text.clear();
    if (!event.ok()) return reply({.status = event.status()});
    if (!is_piece) Send(*event);
  }

  void Send(const VoiceEvent& event) {
    Response response{.outputs = outputs.Make(event),
                      .final = event.final(),
                      .releases = may_release && event.kind == VoiceEvent::Kind::kHeard};
    if (response.final || response.releases || !response.outputs.empty()) {
      reply(std::move(response));
    }
  }

  std::shared_ptr<VoiceSequence> sequence;  // which the table may let go during an answer
  Reply reply;
  std::shared_ptr<Carrier> carrier;
  VoiceOutputs outputs;
  VoiceEvent held{.kind = VoiceEvent::Kind::kAnswer};
  Hearing hearing;
  bool closes = false;  // the speech model's final response is a closed utterance too
  bool may_release = false;
  // They take effect only once the speech model has accepted the request.
  std::optional<std::pair<std::string, DecodeOptions>> sampling;
};

void VoiceSequence::Run(Request request, Reply reply) {
  auto job = std::make_shared<Job>(Job{.sequence = shared_from_this(),
                                       .reply = std::move(reply),
                                       .carrier = request.carrier,
                                       .outputs = VoiceOutputs(request)});
  strand_.Run([this, job, request = std::move(request)]() mutable {
    const absl::Status status = Catch([&] { return Begin(std::move(request), job); });
    if (!status.ok()) job->Respond(status);
  });
}

absl::Status VoiceSequence::Begin(Request request, const std::shared_ptr<Job>& job) {
  if (cancelled_) return CallCancelled();
  PARLEY_ASSIGN_OR_RETURN(const bool finalize, ReadFinalize(request));
  PARLEY_ASSIGN_OR_RETURN(VoiceRequest read, ReadVoiceRequest(std::move(request)));
  const bool first = speech_ == nullptr;
  if (first) PARLEY_RETURN_IF_ERROR(Open(read));
  if (read.sampling_json && read.sampling_json != sampling_json_) {
    PARLEY_ASSIGN_OR_RETURN(DecodeOptions options,
                            ReadVoiceSampling(*read.sampling_json, DefaultDecodeOptions()));
    job->sampling.emplace(*std::move(read.sampling_json), std::move(options));
  }
  Request& speech = read.speech;
  job->hearing = {.last = speech.end, .cancel = read.cancel};
  job->closes = speech.end || finalize;
  job->may_release = interruptible_ && !speech.end;
  speech.outputs = job->outputs.SpeechOutputs();
  speech.joined = false;
  if (!first && !job->sampling) {
    Listen(std::move(speech), job);
    return absl::OkStatus();
  }
  dialogue_->Check(job->sampling ? job->sampling->second : DefaultDecodeOptions(),
                   [this, job, speech = std::move(speech)](const absl::Status& status) mutable {
                     if (!status.ok()) return job->Respond(status);
                     Listen(std::move(speech), job);
                   });
  return absl::OkStatus();
}

void VoiceSequence::Listen(Request speech, const std::shared_ptr<Job>& job) {
  speech_->Run(std::move(speech), [job](Response response) {
    job->sequence->strand_.Run(
        [job, response = std::move(response)] { job->sequence->OnSpeech(job, response); });
  });
}

absl::Status VoiceSequence::Open(const VoiceRequest& first) {
  PARLEY_ASSIGN_OR_RETURN(const VoiceModel::Parts parts, model_->FindParts());
  llm_ = parts.llm;
  SessionOptions session{.owner = first.speech.owner};
  if (first.system) session.messages.push_back({"system", *first.system});
  dialogue_.emplace(llm_->engine(), std::move(session),
                    [weak = weak_from_this()](Executor::Task task) {
                      if (const auto self = weak.lock()) self->strand_.Run(std::move(task));
                    });
  PARLEY_RETURN_IF_ERROR(dialogue_->Open());
  dialogue_->SetDecodeOptions(DefaultDecodeOptions());
  turns_.emplace(*dialogue_, first.interrupt_words);
  interruptible_ = first.interrupt_words > 0;
  speech_ = parts.speech->NewSequence();
  return absl::OkStatus();
}

DecodeOptions VoiceSequence::DefaultDecodeOptions() const {
  return {.sampling = llm_->engine().info().suggested_sampling,
          .speculation = llm_->options().speculation};
}

// Nothing is decided before the whole chunk is heard, so each chunk has at most one answer.
void VoiceSequence::OnSpeech(const std::shared_ptr<Job>& job, const Response& response) {
  if (const auto text = OutputOf(response, "TEXT")) {
    if (!response.final || job->closes) {
      job->hearing.closed.emplace_back(*text);
      if (const auto json = OutputOf(response, "RESULT")) job->outputs.AddUtterance(*json);
    } else {
      job->hearing.open = *text;
    }
  }
  if (!response.final) return;
  if (cancelled_) return job->Respond(CallCancelled());
  if (!response.status.ok()) return job->Respond(response.status);
  if (job->sampling) {
    sampling_json_ = std::move(job->sampling->first);
    dialogue_->SetDecodeOptions(std::move(job->sampling->second));
  }
  turns_->Hear(job->hearing,
               [job](const absl::StatusOr<VoiceEvent>& event) { job->Respond(event); });
}

void VoiceSequence::Cancel() {
  const auto self = shared_from_this();
  strand_.Run([this] {
    cancelled_ = true;
    if (speech_ == nullptr) return;
    speech_->Cancel();
    turns_->Cancel();
  });
}

}  // namespace parley::serving
