#include "serving/models/speech/speech_sequence.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "serving/errors.h"

namespace parley::serving {
namespace {

// What a stream still claims once its first utterance shows in the process's memory.
constexpr size_t kSettledShare = 4;
// While memory is short, the pieces of an encoded file go to the disk in this size.
constexpr size_t kParkedPieceBytes = 256 << 10;
constexpr std::chrono::milliseconds kAdmissionPoll{25};

double Waited(const RequestContext& context) {
  return context.since_arrival ? context.since_arrival->seconds() : 0;
}

const Recognition* RecognitionOf(const Request& request) {
  const auto* voice = std::get_if<VoiceInput>(&request.body);
  return voice != nullptr ? &voice->speech : std::get_if<Recognition>(&request.body);
}

}  // namespace

template <typename Step>
void SpeechSequence::Later(WorkClass work_class, Step step) {
  model_->executor().Post(
      work_class,
      [self = shared_from_this(), step = std::move(step)]() mutable { std::invoke(step, *self); });
}

void SpeechSequence::Run(Request request, Reply reply) {
  const auto& recognition = std::get<Recognition>(request.body);
  pending_ = {.reply = std::move(reply),
              .partial = recognition.partial,
              .lattice = recognition.lattice,
              .last = request.end,
              .finalize = recognition.finalize,
              .context = std::move(request.context),
              .carrier = request.carrier};
  if (absl::Status status = Catch([&] { return Begin(request); }); !status.ok()) {
    Finish({.status = std::move(status)});
    return;
  }
  if (const std::shared_ptr<FileQueue>& files = model_->options().files) {
    if (input_->file_due() || (request.start && request.end)) {
      pending_.turn = files->TryEnter(model_->recognizer().info().stream_bytes);
      if (pending_.turn == nullptr) return Park(&SpeechSequence::WaitForTurn);
    } else if (input_->is_file() && input_->held_bytes() >= kParkedPieceBytes &&
               MemoryBudget::Shared().CacheRoom() == 0) {
      return Park(&SpeechSequence::ReadChunk);
    }
  }
  // The caller is a network thread, which must not decode files or compile hints. A stream opens
  // again if a header gives another rate, which can happen until its first samples.
  const bool has_hints = !options_.phrases.empty() || !options_.boost.empty() ||
                         !options_.keywords.empty() || !options_.prompt.empty();
  if (input_->file_due() || (has_hints && !has_samples_)) {
    Later(options_.work_class, &SpeechSequence::ReadChunk);
  } else {
    ReadChunk();
  }
}

absl::Status SpeechSequence::Begin(Request& request) {
  auto& recognition = std::get<Recognition>(request.body);
  const bool first = !input_;
  if (first) Start(request, std::move(recognition.setup));
  PARLEY_RETURN_IF_ERROR(
      input_->Take(std::move(recognition.audio), request.end, recognition.finalize));
  if (input_->is_file()) options_.work_class = WorkClass::kFiles;
  if (options_.work_class != WorkClass::kLiveAudio) admission_.reset();
  if (!first || request.end || input_->is_file()) return absl::OkStatus();  // those can wait
  const size_t bytes = model_->recognizer().info().stream_bytes;
  PARLEY_RETURN_IF_ERROR(MemoryBudget::Shared().Admit(bytes));
  claim_.emplace(MemoryBudget::Shared(), bytes);
  return absl::OkStatus();
}

void SpeechSequence::Start(const Request& request, StreamSetup setup) {
  options_ = std::move(setup.options);
  if (options_.sample_rate == 0) options_.sample_rate = model_->recognizer().info().sample_rate;
  if (!IsSet(request.sequence_id)) options_.work_class = WorkClass::kFiles;
  input_.emplace(setup, options_.sample_rate, model_->options().max_file_bytes);
  tied_to_carrier_ = request.tied_to_carrier;
}

absl::StatusOr<bool> SpeechSequence::Admit(const LiveStream::Chunk& first,
                                           LiveStream::Backlog backlog) {
  const SpeechModelOptions& served = model_->options();
  if (served.headroom == nullptr || options_.work_class != WorkClass::kLiveAudio) return true;
  if (!admission_) {
    options_.sample_rate = input_->sample_rate();
    admission_.emplace(LiveStream::Setup{
        .headroom = served.headroom,
        .cost = served.cost ? served.cost(options_) : nullptr,
        .tied_to_carrier = tied_to_carrier_,
        .works_at_endpoints = !model_->recognizer().info().streaming && options_.segments});
  }
  return admission_->Admit(first, backlog, pending_.carrier);
}

void SpeechSequence::Park(void (SpeechSequence::*then)()) {
  Later(WorkClass::kInteractive, [then](SpeechSequence& self) {
    const absl::Status status = self.input_->Park(self.model_->options().files->NewParkingFile());
    status.ok() ? (self.*then)() : self.Finish({.status = status});
  });
}

void SpeechSequence::WaitForTurn() {
  FileQueue& files = *model_->options().files;
  files.Wait(this, model_->recognizer().info().stream_bytes,
             [self = shared_from_this()](FileQueue::Turn turn) {
               if (turn == nullptr) return self->Finish({.status = CallCancelled()});
               self->pending_.turn = std::move(turn);
               self->Later(self->options_.work_class, &SpeechSequence::ReadChunk);
             });
  if (cancelled()) files.Withdraw(this);
}

void SpeechSequence::ReadChunk() {
  AudioChunk chunk{.lattice = pending_.lattice};
  const absl::Status status = Catch([&] { return input_->Read(chunk.samples); });
  if (!status.ok()) return Finish({.status = status});
  pending_.chunk_seconds = static_cast<double>(chunk.samples.size()) / input_->sample_rate();
  PushChunk(std::move(chunk));
}

void SpeechSequence::PushChunk(AudioChunk chunk) {
  const LiveStream::Chunk timed{pending_.chunk_seconds, Waited(pending_.context), pending_.last};
  const auto backlog = std::bind_front(&SpeechSequence::ShowBacklog, this);
  if (!admitted_) {
    const absl::StatusOr<bool> admitted = Admit(timed, backlog);
    if (!admitted.ok()) return Finish({.status = admitted.status()});
    admitted_ = *admitted;
    if (!admitted_) return PushChunkSoon(std::move(chunk));
  }
  const absl::Status status = Catch([&] { return OpenStreamAt(input_->sample_rate()); });
  if (!status.ok()) return Finish({.status = status});
  has_samples_ |= !chunk.samples.empty();
  SetLive(options_.work_class == WorkClass::kLiveAudio);
  chunk.yields = admission_ && !admission_->Take(timed, backlog, pending_.carrier);
  if (input_->exhausted()) {
    chunk.last = pending_.last;
    chunk.finalize = pending_.finalize && !pending_.last;
    if (!chunk.last && !chunk.finalize) chunk.partial = pending_.partial;
  }
  const WorkMeter::Scope metered(admission_ ? admission_->meter() : nullptr);
  // The callback may end this sequence before PushAsync has returned.
  const std::shared_ptr<SpeechStream> stream = stream_;
  stream->PushAsync(std::move(chunk), [self = shared_from_this()](SpeechStream::Results results) {
    self->OnResults(std::move(results));
  });
}

void SpeechSequence::PushChunkSoon(AudioChunk chunk) {
  Clock& clock = model_->options().headroom->clock();
  clock.RunAt(clock.Now() + kAdmissionPoll, [self = shared_from_this(),
                                             chunk = std::move(chunk)]() mutable {
    self->Later(WorkClass::kLiveAudio, [chunk = std::move(chunk)](SpeechSequence& same) mutable {
      same.PushChunk(std::move(chunk));
    });
  });
}

void SpeechSequence::ShowBacklog(absl::FunctionRef<bool(const LiveStream::Chunk&)> visit) const {
  if (!pending_.context.peek) return;
  pending_.context.peek([&](const Request& request) {
    const Recognition* next = RecognitionOf(request);
    return next != nullptr && !request.start &&
           visit({input_->SecondsOf(next->audio), Waited(request.context), request.end});
  });
}

absl::Status SpeechSequence::OpenStreamAt(int sample_rate) {
  if (stream_ != nullptr && sample_rate == options_.sample_rate) return absl::OkStatus();
  if (has_samples_) {
    return Invalid("the sample rate changes from ", options_.sample_rate, " to ", sample_rate,
                   " Hz; start a new sequence for that");
  }
  StreamOptions options = options_;
  options.sample_rate = sample_rate;
  PARLEY_ASSIGN_OR_RETURN(std::shared_ptr<SpeechStream> stream,
                          model_->recognizer().OpenStream(options));
  options_.sample_rate = sample_rate;
  const std::lock_guard lock(mutex_);
  if (cancelled_) return CallCancelled();
  stream_.swap(stream);
  return absl::OkStatus();
}

void SpeechSequence::OnResults(SpeechStream::Results results) {
  if (!results.ok()) {
    Finish({.status = results.status()});
    return;
  }
  const bool done = input_->exhausted();
  model_->statistics().Update([&, waited = Waited(pending_.context)](Readings& all) {
    all.speech->audio_seconds += pending_.chunk_seconds;
    if (!live_) return;
    all.speech->final_latency.Add(waited, std::ranges::count_if(*results, &Transcript::final));
    if (done) all.speech->lag.Add(waited);
  });
  if (admission_) admission_->Done(*results);
  if (done && pending_.last) {
    SetLive(false);
    admission_.reset();
  }
  for (Transcript& transcript : *results) {
    // Some protocols have no place for a warning.
    if (!transcript.missed.empty()) {
      LogWarning(absl::StrCat("model ", model_->spec().name,
                              ": a request has speech without words, at ",
                              transcript.missed.front().start, " s"));
    }
    if (transcript.final) {
      if (claim_ && !transcript.words.empty())
        claim_->Set(model_->recognizer().info().stream_bytes / kSettledShare);
      for (std::string& warning : std::exchange(input_->warnings(), {})) {
        transcript.warnings.push_back(std::move(warning));
      }
    }
    // The request's own answer carries the final flag; utterances that closed go before it.
    const bool is_answer = done && &transcript == &results->back() &&
                           (!transcript.final || pending_.last || pending_.finalize);
    if (is_answer) return Finish({.event = std::move(transcript)});
    pending_.reply({.event = std::move(transcript), .final = false});
  }
  done ? Finish({}) : Later(options_.work_class, &SpeechSequence::ReadChunk);
}

void SpeechSequence::SetLive(bool live) {
  if (std::exchange(live_, live) == live) return;
  model_->statistics().Update([&](Readings& all) { all.speech->live_streams += live ? 1 : -1; });
}

void SpeechSequence::Finish(Response response) {
  // The reply may start the next request, so this one is cleared first.
  Pending pending = std::exchange(pending_, {});
  pending.reply(std::move(response));
}

void SpeechSequence::Cancel() {
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  const std::shared_ptr<SpeechStream> stream = stream_;
  lock.unlock();
  if (stream != nullptr) stream->Cancel();
  if (const std::shared_ptr<FileQueue>& files = model_->options().files) files->Withdraw(this);
}

bool SpeechSequence::cancelled() {
  const std::lock_guard lock(mutex_);
  return cancelled_;
}

}  // namespace parley::serving
