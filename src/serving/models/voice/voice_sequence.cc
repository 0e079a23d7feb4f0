#include "serving/models/voice/voice_sequence.h"

#include <functional>
#include <random>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "base/status_macros.h"
#include "serving/errors.h"

namespace parley::serving {
namespace {

using Kind = voice::Event::Kind;

// Clients carry items from one conversation to the next, with their ids.
std::string NewIdPrefix() {
  thread_local std::random_device source("/dev/urandom");
  return absl::StrCat("item_", absl::Hex(source(), absl::kZeroPad8),
                      absl::Hex(source(), absl::kZeroPad8));
}

}  // namespace

// One request, until its final response.
struct VoiceSequence::Pending : std::enable_shared_from_this<Pending> {
  VoiceInput& input() { return std::get<VoiceInput>(request.body); }
  bool congested() const { return request.carrier != nullptr && request.carrier->congested(); }

  voice::Sink Sink() {
    return {std::bind_front(&Pending::Respond, shared_from_this()),
            [carrier = request.carrier] { return carrier != nullptr && carrier->congested(); }};
  }

  void Respond(absl::StatusOr<voice::Event> event) {
    if (event.ok() && event->kind == Kind::kAnswer && event->sound.empty()) {
      if (held) {
        held->text += event->text;
      } else {
        held = *std::move(event);
      }
      if (!congested()) Send(*std::exchange(held, std::nullopt));
      return;
    }
    if (held) Send(*std::exchange(held, std::nullopt));
    if (!event.ok()) return reply({.status = event.status()});
    Send(*std::move(event));
  }

  void Send(voice::Event event) {
    Response response{.final = event.final,
                      .releases_turn = !event.final && std::exchange(may_release, false)};
    response.event = std::move(event);
    reply(std::move(response));
  }

  std::shared_ptr<VoiceSequence> sequence;  // kept alive, since the table may drop it mid-answer
  Request request;
  Reply reply;
  // New choices count once the speech model has accepted the request.
  std::optional<Choices> choices;
  std::unique_ptr<Session> trial;  // of those
  voice::Chunk chunk;
  bool may_release = false;
  std::optional<voice::Event> held;  // the text that a congested carrier has yet to get
};

void VoiceSequence::Run(Request request, Reply reply) {
  const auto pending = std::make_shared<Pending>();
  pending->sequence = shared_from_this();
  pending->request = std::move(request);
  pending->reply = std::move(reply);
  const absl::Status status = Catch([&] { return Begin(pending); });
  if (!status.ok()) pending->Respond(status);
}

absl::Status VoiceSequence::Begin(const std::shared_ptr<Pending>& pending) {
  VoiceInput& input = pending->input();
  const bool first = conversation_ == nullptr;
  if (first) {
    if (input.command) return Invalid("a conversation begins with its audio, which may be empty");
    PARLEY_ASSIGN_OR_RETURN(parts_, model_->FindParts());
  }
  const bool resamples =
      input.settings && (!choices_.sampling || input.settings->key != choices_.sampling->key);
  if (!first && !input.setup && !resamples) {
    Perform(pending);
    return absl::OkStatus();
  }
  Choices& choices = pending->choices.emplace(choices_);
  if (input.setup) choices.setup = *std::move(input.setup);
  if (resamples) choices.sampling = std::move(input.settings);
  return Check(pending);
}

absl::Status VoiceSequence::Check(const std::shared_ptr<Pending>& pending) {
  const auto& [setup, sampling] = *pending->choices;
  voice::Settings& settings =
      pending->chunk.settings.emplace(voice::Settings{.sound = setup.sound, .rules = setup.rules});
  if (setup.speak && parts_->synthesis != nullptr) {
    settings.synthesizer = {parts_->synthesis, parts_->synthesis->capabilities().synthesizer};
    if (setup.sound.sample_rate == 0) {
      settings.sound.sample_rate = settings.synthesizer->info().sample_rate;
    }
    PARLEY_RETURN_IF_ERROR(settings.synthesizer->OpenStream(settings.sound).status());
  }
  const LlmModel& llm = *parts_->llm;
  DecodeOptions decode{.sampling = llm.engine().info().suggested_sampling,
                       .speculation = llm.options().speculation};
  if (sampling) PARLEY_RETURN_IF_ERROR(sampling->apply(decode));
  const auto responder = std::make_shared<ChatResponder>(parts_->llm, pending->request.owner, setup,
                                                         std::move(decode));
  settings.responder = responder;
  // The callback's reference keeps the trial alive.
  PARLEY_ASSIGN_OR_RETURN(pending->trial,
                          responder->Check([this, pending](const absl::Status& status) {
                            status.ok() ? Perform(pending) : pending->Respond(status);
                          }));
  return absl::OkStatus();
}

void VoiceSequence::Perform(const std::shared_ptr<Pending>& pending) {
  const voice::TurnRules& rules = (pending->choices ? *pending->choices : choices_).setup.rules;
  pending->may_release =
      (rules.interrupt_words > 0 || rules.shares_history) && !pending->request.end;
  std::optional<voice::Command>& command = pending->input().command;
  if (!command) return Recognize(pending);
  if (auto* ask = std::get_if<voice::Ask>(&*command)) ask->settings = pending->chunk.settings;
  conversation_->Run(*std::move(command), pending->Sink());
}

// Nothing is decided before the whole chunk is recognized, so each chunk has at most one answer.
void VoiceSequence::Recognize(const std::shared_ptr<Pending>& pending) {
  VoiceInput& input = pending->input();
  Request& request = pending->request;
  voice::Chunk& chunk = pending->chunk;
  chunk.last = request.end;
  chunk.ends_turn = input.speech.finalize && !input.keeps_turn;
  chunk.cancel = input.cancel;
  chunk.clear = input.clear;
  input.speech.finalize |= input.clear;

  const bool is_new = speech_ == nullptr || input.new_stream;
  const std::shared_ptr<Sequence> speech = is_new ? parts_->speech->NewSequence() : speech_;
  if (is_new) {
    std::unique_lock lock(mutex_);
    next_speech_ = speech;
    const bool cancelled = cancelled_;
    lock.unlock();
    if (cancelled) return pending->Respond(CallCancelled());
  }
  input.speech.setup.options.turns = true;
  input.speech.partial = Partial::kText;
  speech->Run({.sequence_id = request.sequence_id,
               .start = is_new,
               .end = request.end,
               .tied_to_carrier = request.tied_to_carrier,
               .carrier = request.carrier,
               .body = std::move(input.speech),
               .context = std::move(request.context)},
              [this, pending](Response response) {
                if (auto* transcript = std::get_if<Transcript>(&response.event)) {
                  pending->chunk.transcripts.push_back(std::move(*transcript));
                }
                if (response.final || !response.status.ok()) Converse(pending, response.status);
              });
}

void VoiceSequence::Converse(const std::shared_ptr<Pending>& pending, absl::Status status) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Sequence> unused = std::move(next_speech_);
  if (cancelled_) status.Update(CallCancelled());
  if (status.ok() && unused != nullptr) speech_.swap(unused);
  if (status.ok() && conversation_ == nullptr) {
    conversation_ =
        voice::Conversation::Open(*pending->chunk.settings, NewIdPrefix(), model_->clock());
  }
  lock.unlock();
  if (!status.ok()) return pending->Respond(status);
  if (pending->choices) choices_ = *std::move(pending->choices);
  conversation_->Push(std::move(pending->chunk), pending->Sink());
}

void VoiceSequence::Cancel() {
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  const auto speech = next_speech_ != nullptr ? next_speech_ : speech_;
  const auto conversation = conversation_;
  lock.unlock();
  if (conversation != nullptr) conversation->Cancel();
  if (speech != nullptr) speech->Cancel();
}

}  // namespace parley::serving
