#include "frontend/wyoming/protocol.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/language.h"
#include "base/memory_budget.h"
#include "base/status_macros.h"
#include "frontend/common/audio_sequence.h"
#include "frontend/common/caller.h"
#include "frontend/common/deadline.h"
#include "frontend/common/models.h"
#include "frontend/common/outbox.h"
#include "frontend/common/refusals.h"
#include "frontend/wyoming/events.h"
#include "frontend/wyoming/speaking.h"

namespace parley::frontend {
namespace {

using Cut = AudioSequence::Cut;
using wyoming::Event;

constexpr size_t kReadBytes = 16 << 10;

// The PCM encoding for each sample width, from 1 byte.
constexpr std::array kEncodings = {PcmEncoding::kU8, PcmEncoding::kS16, PcmEncoding::kS24,
                                   PcmEncoding::kS32};

class Connection final : public Caller {
 public:
  Connection(const Site& site, std::shared_ptr<Transport> transport,
             std::vector<std::string> languages)
      : Caller(site, std::move(transport)), languages_(std::move(languages)), speaking_(site) {}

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
    while (!gone() && !awaits_answer_ && !backlogged()) {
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
    // Reads a little ahead, to notice if the client goes.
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
    if (sequence_ && asked_late_ && (event.type == "audio-chunk" || event.type == "audio-stop")) {
      return Invalid("the model or the language changes within the audio; send transcribe first");
    }
    if (event.type == "audio-chunk") return Feed(event);
    if (event.type == "audio-stop") return EndUtterance();
    if (event.type == "audio-start" && sequence_) Discard();
    if (event.type.starts_with("synthesize")) Speak(speaking_.Take(event));
    if (event.type == "describe") Send(Describe());
    if (event.type == "ping") Send(wyoming::PongEvent(event.text));
    if (event.type == "transcribe") {
      asked_late_ |= event.name != transcribe_.name || event.language != transcribe_.language;
      transcribe_ = std::move(event);
    }
    return absl::OkStatus();
  }

  std::string Describe() const {
    std::vector<wyoming::ModelInfo> models;
    std::vector<wyoming::ModelInfo> voices;
    for (const serving::ModelHandle& model : LatestModels(site())) {
      if (const Synthesizer* voice = model->capabilities().synthesizer) {
        voices.push_back({model->spec().name, {voice->info().language}, voice->info().speakers});
      }
      const RecognizerInfo* recognizer = model->capabilities().recognizer;
      if (recognizer == nullptr) continue;
      models.push_back({model->spec().name, recognizer->languages});
      std::vector<std::string>& tags = models.back().languages;
      // A pipeline stores a tag from this list, and fails once the list lacks it.
      for (const std::string& tag : languages_) {
        const bool fits = recognizer->languages.empty() || HasLanguage(recognizer->languages, tag);
        if (fits && std::ranges::count(tags, tag) == 0) tags.push_back(tag);
      }
      if (tags.empty()) tags.emplace_back(kDefaultWyomingLanguage);
    }
    return wyoming::InfoEvent(models, voices);
  }

  // `format` is empty for an utterance without audio.
  absl::Status Begin(const wyoming::AudioFormat& format) {
    PARLEY_ASSIGN_OR_RETURN(serving::ModelHandle model,
                            FindSpeechModel(site(), {.name = transcribe_.name,
                                                     .language = transcribe_.language,
                                                     .assumed = languages_}));
    std::vector<std::string>& terms = transcribe_.terms;
    // The end of a prompt counts most, and the names are last.
    while (absl::StrJoin(terms, ", ").size() > StreamOptions::kMaxPromptBytes) {
      terms.erase(terms.begin(), terms.end() - terms.size() / 2);
    }
    format_ = format;
    asked_late_ = false;
    serving::StreamSetup setup{.options = {.sample_rate = format.rate,
                                           .language = transcribe_.language,
                                           .prompt = absl::StrJoin(terms, ", ")},
                               .pcm_encoding = kEncodings.at(std::max(format.width, 1) - 1),
                               .channels = std::max(format.channels, 1)};
    sequence_.emplace(std::move(model), std::move(setup), Partial::kNone);
    return absl::OkStatus();
  }

  absl::Status Feed(Event& chunk) {
    if (!sequence_) PARLEY_RETURN_IF_ERROR(Begin(chunk.format));
    if (chunk.format != format_) {
      return Invalid("the audio's rate, width or channels change; send audio-stop first");
    }
    Submit(sequence_->model(), sequence_->Next(std::move(chunk.payload)),
           [this](const serving::Response& response) {
             if (!response.status.ok()) Fail(response.status);
           });
    return absl::OkStatus();
  }

  absl::Status EndUtterance() {
    if (!sequence_) PARLEY_RETURN_IF_ERROR(Begin({}));
    awaits_answer_ = true;
    Submit(sequence_->model(), sequence_->Next({}, Cut::kEnd),
           [this](const serving::Response& response) {
             if (!response.status.ok()) return Fail(response.status);
             awaits_answer_ = false;
             const auto& all = std::get<Transcript>(response.event);
             Send(wyoming::TranscriptEvent(all.text, all.language));
           });
    sequence_.reset();
    transcribe_ = {};
    return absl::OkStatus();
  }

  void Speak(wyoming::Speaking::Step step) {
    Send(std::move(step.reply));
    if (!step.request) return;
    awaits_answer_ = true;
    Submit(step.model, *std::move(step.request), [this](const serving::Response& response) {
      awaits_answer_ = !response.final;
      Send(speaking_.Answer(response));
    });
  }

  void Discard() {
    sequence_->Restart();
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
    if (!stopping_ && !absl::IsDeadlineExceeded(status)) {
      site().refusals.Add({.protocol = "wyoming",
                           .code = absl::StatusCodeToString(status.code()),
                           .address = transport()->peer(),
                           .id = id()});
    }
    Lose();
    Send(wyoming::ErrorEvent(status));
  }

  void End() {
    Lose();
    outbox_.writing() ? transport()->Close() : transport()->Linger();
    transport()->Post([last = std::exchange(alive_, nullptr)] {});
  }

  const std::vector<std::string> languages_;
  wyoming::Speaking speaking_;
  std::shared_ptr<Connection> alive_;  // keeps it alive while no read or write is running
  Deadline deadline_;
  bool stopping_ = false;

  std::array<char, kReadBytes> buffer_;
  std::string input_;
  size_t needed_ = 0;
  bool reading_ = false;
  Outbox outbox_;

  Event transcribe_;         // the latest event of that type
  bool asked_late_ = false;  // for another model or language than the open sequence has
  std::optional<AudioSequence> sequence_;
  wyoming::AudioFormat format_;
  bool awaits_answer_ = false;
};

}  // namespace

Protocol WyomingProtocol(const Site& site, std::vector<std::string> languages) {
  return [&site, languages = std::move(languages)](std::shared_ptr<Transport> transport,
                                                   const absl::Status& admitted) {
    std::make_shared<Connection>(site, std::move(transport), languages)->Open(admitted);
  };
}

}  // namespace parley::frontend
