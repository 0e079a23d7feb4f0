#include "serving/models/synthesis/synthesis_sequence.h"

#include <chrono>
#include <functional>
#include <utility>

#include "base/status_macros.h"
#include "base/utf8.h"
#include "serving/errors.h"
#include "synthesis/clauses.h"

namespace parley::serving {
namespace {

// How often to look whether a slow client has caught up.
constexpr std::chrono::milliseconds kCongestionPoll{10};

}  // namespace

void SynthesisSequence::Run(Request request, Reply reply) {
  reply_ = std::move(reply);
  carrier_ = request.carrier;
  ends_ = request.end;
  const absl::Status status = Catch([&] { return Begin(request); });
  status.ok() ? ReadNext() : Finish(status);
}

absl::Status SynthesisSequence::Begin(const Request& request) {
  const auto& body = std::get<Synthesis>(request.body);
  if (request.start) options_ = body.options;
  if (spoken_bytes_ + unfinished_.size() + body.text.size() > SynthesisStream::kMaxTextBytes) {
    return Blame("text", Invalid("the text has more than ", SynthesisStream::kMaxTextBytes,
                                 " bytes; speak it in parts"));
  }
  if (!IsUtf8(body.text)) return Blame("text", Invalid("the text is not UTF-8; convert it"));
  PARLEY_ASSIGN_OR_RETURN(stream_, synthesizer_->OpenStream(options_));
  const std::string text = unfinished_ + body.text;
  const size_t speakable = ends_ ? text.size() : synthesis::SpeakableBytes(text);
  PARLEY_RETURN_IF_ERROR(stream_->Push(std::string_view(text).substr(0, speakable), true));
  unfinished_ = text.substr(speakable);
  return absl::OkStatus();
}

void SynthesisSequence::ReadNext() {
  if (cancelled_) return Finish(CallCancelled());
  if (carrier_ == nullptr || !carrier_->congested()) {
    return stream_->ReadAsync(std::bind_front(&SynthesisSequence::OnSound, shared_from_this()));
  }
  Clock& clock = Clock::System();
  clock.RunAt(clock.Now() + kCongestionPoll, [self = shared_from_this()] { self->ReadNext(); });
}

void SynthesisSequence::OnSound(absl::StatusOr<Sound> sound) {
  if (!sound.ok()) return Finish(sound.status());
  const bool last = std::exchange(sound->last, false);
  const size_t spoken_bytes = sound->spoken_bytes += spoken_bytes_;
  if (!sound->samples.empty()) {
    has_sound_ = true;
    reply_({.event = *std::move(sound), .final = false});
  }
  if (!last) return ReadNext();
  spoken_bytes_ = spoken_bytes;
  Finish(has_sound_ || !ends_ ? absl::OkStatus() : synthesis::NothingToSay());
}

void SynthesisSequence::Finish(absl::Status status) {
  stream_.reset();
  carrier_.reset();
  Response response{.status = std::move(status)};
  if (response.status.ok()) response.event = Sound{.spoken_bytes = spoken_bytes_, .last = ends_};
  std::exchange(reply_, nullptr)(std::move(response));
}

}  // namespace parley::serving
