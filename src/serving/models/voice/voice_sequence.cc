#include "serving/models/voice/voice_sequence.h"

#include <functional>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "base/status_macros.h"
#include "serving/errors.h"
#include "serving/models/llm/token_metrics.h"

namespace parley::serving {

using Kind = voice::Event::Kind;

// One request, until its final response.
struct VoiceSequence::Pending {
  void Respond(absl::StatusOr<voice::Event> event) {
    const bool is_piece = event.ok() && event->kind == Kind::kAnswer;
    if (is_piece) {
      held.turn = event->turn;
      held.text += event->text;
      if (carrier != nullptr && carrier->congested()) return;
    }
    if (!held.text.empty()) Send(std::exchange(held, {.kind = Kind::kAnswer}));
    if (!event.ok()) return reply({.status = event.status()});
    if (!is_piece) Send(*std::move(event));
  }

  void Send(voice::Event event) {
    Response response{.final = event.final(),
                      .releases_turn = may_release && event.kind == Kind::kHeard};
    response.event = std::move(event);
    reply(std::move(response));
  }

  std::shared_ptr<VoiceSequence> sequence;  // kept alive, since the table may drop it mid-answer
  Reply reply;
  std::shared_ptr<Carrier> carrier;
  voice::Event held{.kind = Kind::kAnswer};  // the pieces that a congested carrier has yet to get
  voice::Chunk chunk;
  bool may_release = false;
  // The key of `chunk.decode`. New settings count once the speech model has accepted the request.
  std::string settings_key;
};

void VoiceSequence::Run(Request request, Reply reply) {
  const auto pending = std::make_shared<Pending>(Pending{
      .sequence = shared_from_this(), .reply = std::move(reply), .carrier = request.carrier});
  const absl::Status status = Catch([&] { return Begin(std::move(request), pending); });
  if (!status.ok()) pending->Respond(status);
}

absl::Status VoiceSequence::Begin(Request request, const std::shared_ptr<Pending>& pending) {
  auto input = std::get<VoiceInput>(std::move(request.body));
  const bool first = conversation_ == nullptr;
  if (first) PARLEY_RETURN_IF_ERROR(Open(request.owner, input));
  voice::Chunk& chunk = pending->chunk = {.last = request.end, .cancel = input.cancel};
  if (input.settings && input.settings->key != settings_key_) {
    pending->settings_key = std::move(input.settings->key);
    PARLEY_RETURN_IF_ERROR(input.settings->apply(chunk.decode.emplace(DefaultDecodeOptions())));
  }
  pending->may_release = interruptible_ && !request.end;
  input.speech.partial = Partial::kText;
  request.body = std::move(input.speech);

  if (!first && !chunk.decode) {
    Recognize(std::move(request), pending);
    return absl::OkStatus();
  }
  conversation_->Check(
      chunk.decode.value_or(DefaultDecodeOptions()),
      [this, pending, speech = std::move(request)](const absl::Status& status) mutable {
        if (!status.ok()) return pending->Respond(status);
        Recognize(std::move(speech), pending);
      });
  return absl::OkStatus();
}

absl::Status VoiceSequence::Open(const std::string& owner, const VoiceInput& first) {
  PARLEY_ASSIGN_OR_RETURN(const VoiceModel::Parts parts, model_->FindParts());
  llm_ = parts.llm;
  interruptible_ = first.interrupt_words > 0;
  const std::shared_ptr<Statistics>& statistics = llm_->shared_statistics();
  voice::ConversationOptions options{
      .session = {.owner = owner},
      .decode = DefaultDecodeOptions(),
      .interrupt_words = first.interrupt_words,
      .on_prefill = [statistics](const Usage& usage) { CountPrompt(*statistics, usage); },
      .on_generate = std::bind_front(CountAnswer, statistics)};
  if (first.system) options.session.messages.push_back({"system", *first.system});
  PARLEY_ASSIGN_OR_RETURN(auto conversation,
                          voice::Conversation::Open(llm_->engine(), std::move(options)));
  const std::lock_guard lock(mutex_);
  if (cancelled_) return CallCancelled();
  speech_ = parts.speech->NewSequence();
  conversation_ = std::move(conversation);
  return absl::OkStatus();
}

DecodeOptions VoiceSequence::DefaultDecodeOptions() const {
  return {.sampling = llm_->engine().info().suggested_sampling,
          .speculation = llm_->options().speculation};
}

// Nothing is decided before the whole chunk is recognized, so each chunk has at most one answer.
void VoiceSequence::Recognize(Request speech, const std::shared_ptr<Pending>& pending) {
  speech_->Run(std::move(speech), [this, pending](Response response) {
    if (!response.status.ok()) return pending->Respond(response.status);
    if (auto* transcript = std::get_if<Transcript>(&response.event)) {
      pending->chunk.transcripts.push_back(std::move(*transcript));
    }
    if (!response.final) return;
    if (pending->chunk.decode) settings_key_ = std::move(pending->settings_key);
    conversation_->Push(std::move(pending->chunk), std::bind_front(&Pending::Respond, pending));
  });
}

void VoiceSequence::Cancel() {
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  const auto speech = speech_;
  const auto conversation = conversation_;
  lock.unlock();
  if (conversation == nullptr) return;
  conversation->Cancel();
  speech->Cancel();
}

}  // namespace parley::serving
