#include "serving/models/speech/speech_sequence.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "serving/errors.h"

namespace parley::serving {

void SpeechSequence::Run(Request request, Reply reply) {
  const auto& recognition = std::get<Recognition>(request.body);
  pending_ = {.reply = std::move(reply),
              .partial = recognition.partial,
              .lattice = recognition.lattice,
              .last = request.end,
              .finalize = recognition.finalize,
              .since_arrival = request.context.since_arrival};
  if (absl::Status status = Catch([&] { return Begin(request); }); !status.ok()) {
    Finish({.status = std::move(status)});
    return;
  }
  // The caller is a network thread, which must not decode files or compile hints. A stream opens
  // again if a header gives another rate, which can happen until its first samples.
  const bool has_hints = !options_.phrases.empty() || !options_.boost.empty() ||
                         !options_.keywords.empty() || !options_.prompt.empty();
  if (input_->file_due() || (has_hints && !has_samples_)) {
    PushChunkLater();
  } else {
    PushChunk();
  }
}

absl::Status SpeechSequence::Begin(Request& request) {
  auto& recognition = std::get<Recognition>(request.body);
  if (!input_) {
    options_ = std::move(recognition.setup.options);
    if (options_.sample_rate == 0) options_.sample_rate = model_->recognizer().info().sample_rate;
    if (!IsSet(request.sequence_id)) options_.work_class = WorkClass::kFiles;
    input_.emplace(recognition.setup, options_.sample_rate, model_->options().max_file_bytes);
  }
  PARLEY_RETURN_IF_ERROR(
      input_->Take(std::move(recognition.audio), request.end, recognition.finalize));
  if (input_->is_file()) options_.work_class = WorkClass::kFiles;
  const std::shared_ptr<Headroom>& headroom = model_->options().headroom;
  if (request.start && headroom != nullptr && options_.work_class == WorkClass::kLiveAudio) {
    PARLEY_ASSIGN_OR_RETURN(admitted_, headroom->Admit());
  }
  return absl::OkStatus();
}

void SpeechSequence::PushChunkLater() {
  model_->executor().Post(options_.work_class, [self = shared_from_this()] { self->PushChunk(); });
}

void SpeechSequence::PushChunk() {
  AudioChunk chunk{.lattice = pending_.lattice};
  absl::Status status = Catch([&] {
    PARLEY_RETURN_IF_ERROR(input_->Read(chunk.samples));
    return OpenStreamAt(input_->sample_rate());
  });
  if (!status.ok()) {
    Finish({.status = std::move(status)});
    return;
  }
  has_samples_ |= !chunk.samples.empty();
  SetLive(options_.work_class == WorkClass::kLiveAudio);
  pending_.chunk_seconds = static_cast<double>(chunk.samples.size()) / options_.sample_rate;
  // A stream far ahead of real time runs at the priority of files.
  chunk.yields = admitted_ && !admitted_->Take(pending_.chunk_seconds, waited());
  if (input_->exhausted()) {
    chunk.last = pending_.last;
    chunk.finalize = pending_.finalize && !pending_.last;
    if (!chunk.last && !chunk.finalize) chunk.partial = pending_.partial;
  }
  // The callback may end this sequence before PushAsync has returned.
  const std::shared_ptr<SpeechStream> stream = stream_;
  stream->PushAsync(std::move(chunk), [self = shared_from_this()](SpeechStream::Results results) {
    self->OnResults(std::move(results));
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
  model_->statistics().Update([&, waited = waited()](Readings& all) {
    all.speech->audio_seconds += pending_.chunk_seconds;
    if (!live_) return;
    all.speech->final_latency.Add(waited, std::ranges::count_if(*results, &Transcript::final));
    if (done) all.speech->lag.Add(waited);
  });
  if (admitted_ != nullptr) admitted_->Done();
  if (done && pending_.last) {
    SetLive(false);
    admitted_.reset();
  }
  for (Transcript& transcript : *results) {
    // Some protocols have no place for a warning.
    if (!transcript.missed.empty()) {
      LogWarning(absl::StrCat("model ", model_->spec().name,
                              ": a request has speech without words, at ",
                              transcript.missed.front().start, " s"));
    }
    if (transcript.final) {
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
  done ? Finish({}) : PushChunkLater();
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
}

}  // namespace parley::serving
