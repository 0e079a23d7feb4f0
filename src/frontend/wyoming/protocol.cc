#include "frontend/wyoming/protocol.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/memory_budget.h"
#include "base/status_macros.h"
#include "frontend/common/caller.h"
#include "frontend/common/deadline.h"
#include "frontend/common/models.h"
#include "frontend/common/outbox.h"
#include "frontend/common/requests.h"
#include "frontend/wyoming/events.h"
#include "serving/errors.h"
#include "serving/models/speech/speech_model.h"

namespace parley::frontend {
namespace {

using Cut = AudioSequence::Cut;
using wyoming::Event;

constexpr size_t kReadBytes = 16 << 10;

// Of a WAV file of unknown length. The model then converts and mixes the samples.
std::string WavHeader(const wyoming::AudioFormat& format) {
  using serving::BytesOf;
  const int frame = format.width * format.channels;
  return absl::StrCat("RIFF", BytesOf(UINT32_MAX), "WAVEfmt ", BytesOf<uint32_t>(16),
                      BytesOf<uint16_t>(1), BytesOf<uint16_t>(format.channels),
                      BytesOf<uint32_t>(format.rate), BytesOf<uint32_t>(format.rate * frame),
                      BytesOf<uint16_t>(frame), BytesOf<uint16_t>(8 * format.width), "data",
                      BytesOf(UINT32_MAX));
}

std::vector<std::string> LanguagesOf(const serving::Model& model) {
  const auto* speech = dynamic_cast<const serving::SpeechModel*>(&model);
  return speech != nullptr ? speech->recognizer().info().languages : std::vector<std::string>();
}

class Connection final : public Caller {
 public:
  Connection(const Site& site, std::shared_ptr<Transport> transport,
             std::vector<std::string> languages)
      : Caller(site, std::move(transport)), languages_(std::move(languages)) {}

  void Open(const absl::Status& admitted) {
    SetId(RandomId("req_"));
    alive_ = std::static_pointer_cast<Connection>(shared_from_this());
    deadline_ = Deadline(site().clock, transport(), alive_, &Connection::OnDeadline);
    transport()->OnStop([weak = std::weak_ptr(alive_)] {
      const auto self = weak.lock();
      if (self == nullptr) return;
      self->stopping_ = true;
      self->Advance();
    });
    admitted.ok() ? OnAnswered() : Fail(admitted);
  }

 private:
  void Advance() {
    bool needs_more = false;
    std::string_view unread = input_;
    while (!gone() && !awaits_transcript_ && !backlogged()) {
      auto event = wyoming::TakeEvent(unread, site().limits.max_message_bytes, needed_);
      needs_more = event.ok() && !event->has_value();
      if (needs_more) break;
      deadline_.SetIn(site().limits.idle);
      if (const auto status = event.ok() ? Handle(**event) : event.status(); !status.ok()) {
        Fail(status);
      }
    }
    input_.erase(0, input_.size() - unread.size());
    if (const auto room = MemoryBudget::Shared().AdmitMessage(needed_); !room.ok()) Fail(room);
    if (stopping_ && unanswered() == 0) Fail(absl::UnavailableError("the server is shutting down"));
    // It reads a little ahead, to notice if the client goes.
    if (gone() || reading_ || (!needs_more && input_.size() >= kReadBytes)) return;
    reading_ = true;
    transport()->ReadSome(buffer_, [self = alive_](size_t size) {
      self->reading_ = false;
      self->input_.append(self->buffer_.data(), size);
      size == 0 ? self->End() : self->Guard([&] { self->Advance(); });
    });
  }

  // As in Wyoming's own servers, other events are ignored.
  absl::Status Handle(Event& event) {
    if (event.type == "audio-chunk") return Hear(event);
    if (event.type == "audio-stop") return Conclude();
    if (event.type == "audio-start" && sequence_) Discard();
    if (event.type == "describe") Send(Describe());
    if (event.type == "ping") Send(wyoming::PongEvent(event.text));
    if (event.type == "transcribe") order_ = std::move(event);
    return absl::OkStatus();
  }

  std::string Describe() const {
    std::vector<wyoming::ModelInfo> models;
    for (const serving::ModelHandle& model : service().models.All()) {
      if (KindOf(model->spec()) != ModelKind::kSpeech) continue;
      if (!models.empty() && models.back().name == model->spec().name) models.pop_back();
      models.push_back({model->spec().name, LanguagesOf(*model)});
      if (models.back().languages.empty()) models.back().languages = languages_;
    }
    return wyoming::InfoEvent(models);
  }

  absl::Status Begin() {
    PARLEY_ASSIGN_OR_RETURN(serving::ModelHandle model,
                            FindSpeechModel(site(), order_.name, SpeechUse::kLive));
    Parameters parameters = {{"language", order_.language}};
    std::vector<std::string>& terms = order_.terms;
    // The end of a prompt counts most, and the names are last.
    while (absl::StrJoin(terms, ", ").size() > StreamOptions::kMaxPromptBytes) {
      terms.erase(terms.begin(), terms.end() - terms.size() / 2);
    }
    if (!terms.empty()) parameters.emplace_back("prompt", absl::StrJoin(terms, ", "));
    // CTM is the output that has no partial results to compute.
    sequence_.emplace(std::move(model), std::move(parameters), std::vector<std::string>{"CTM"});
    return absl::OkStatus();
  }

  absl::Status Hear(Event& chunk) {
    if (!sequence_) {
      PARLEY_RETURN_IF_ERROR(Begin());
      format_ = chunk.format;
      chunk.payload.insert(0, WavHeader(format_));
    }
    if (chunk.format != format_) {
      return serving::Invalid("the audio's rate, width or channels change; send audio-stop first");
    }
    Submit(sequence_->model(), sequence_->Next(chunk.payload),
           [this](const serving::Response& response) {
             if (!response.status.ok()) Fail(response.status);
           });
    return absl::OkStatus();
  }

  absl::Status Conclude() {
    if (!sequence_) PARLEY_RETURN_IF_ERROR(Begin());
    awaits_transcript_ = true;
    serving::Request last = sequence_->Next({}, Cut::kEnd);
    last.joined = true;
    Submit(sequence_->model(), std::move(last), [this](const serving::Response& response) {
      if (!response.status.ok()) {
        Fail(response.status);
        return;
      }
      awaits_transcript_ = false;
      const Transcript& all = response.transcripts.at(0);
      Send(wyoming::TranscriptEvent(all.text, all.language));
    });
    sequence_.reset();
    order_ = {};
    return absl::OkStatus();
  }

  // A second START drops what the stream holds, which an END alone would transcribe.
  void Discard() {
    sequence_->Next({}, Cut::kEnd);
    Submit(sequence_->model(), sequence_->Next({}, Cut::kEnd), [](const serving::Response&) {});
    sequence_.reset();
  }

  void Send(std::string event) {
    outbox_.Push(std::move(event));
    Flush();
  }

  void Flush() {
    SetUnsent(outbox_.bytes());
    if (outbox_.writing() || alive_ == nullptr) return;
    if (outbox_.bytes() == 0) {
      if (gone()) End();
      return;
    }
    transport()->WriteSome(outbox_.Take(), [self = alive_](size_t size) {
      self->outbox_.Written(size);
      size == 0 ? self->End() : self->Flush();
      self->Guard([&] { self->Advance(); });
    });
  }

  void OnAnswered() override {
    deadline_.SetIn(site().limits.idle);
    Advance();
  }

  void OnDeadline() { unanswered() > 0 ? OnAnswered() : Fail(IdleError(site().limits)); }
  void OnFault(const absl::Status& status) override { Fail(status); }

  void Fail(const absl::Status& status) {
    if (gone()) return;
    Lose();
    Send(wyoming::ErrorEvent(status));
  }

  void End() {
    Lose();
    outbox_.writing() ? transport()->Close() : transport()->Linger();
    transport()->Post([last = std::exchange(alive_, nullptr)] {});
  }

  const std::vector<std::string> languages_;
  std::shared_ptr<Connection> alive_;  // it may have no read or write running to keep it
  Deadline deadline_;
  bool stopping_ = false;

  std::array<char, kReadBytes> buffer_;
  std::string input_;
  size_t needed_ = 0;
  bool reading_ = false;
  Outbox outbox_;

  Event order_;  // the latest transcribe
  std::optional<AudioSequence> sequence_;
  wyoming::AudioFormat format_;
  bool awaits_transcript_ = false;
};

}  // namespace

Protocol WyomingProtocol(const Site& site, std::vector<std::string> languages) {
  return [&site, languages = std::move(languages)](std::shared_ptr<Transport> transport,
                                                   const absl::Status& admitted) {
    std::make_shared<Connection>(site, std::move(transport), languages)->Open(admitted);
  };
}

}  // namespace parley::frontend
