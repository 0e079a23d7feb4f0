#include "serving/models/llm/llm_sequence.h"

#include <functional>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/status_macros.h"
#include "chat/delta_buffer.h"
#include "chat/prepare_chat.h"
#include "serving/chat/sampling.h"
#include "serving/errors.h"
#include "serving/models/llm/token_metrics.h"

namespace parley::serving {
namespace {

using Op = Generation::Op;

// A larger request is prepared on a worker, not on the network thread that brings it.
constexpr size_t kMaxQuickBytes = 16 << 10;

}  // namespace

// One request. Its steps follow one another, each started by the engine's callback for the last.
class LlmSequence::Operation : public std::enable_shared_from_this<Operation> {
 public:
  Operation(std::shared_ptr<LlmSequence> sequence, Request request, Reply reply)
      : sequence_(std::move(sequence)), request_(std::move(request)), reply_(std::move(reply)) {}

  void Start() {
    Try([&] { return Open(); });
  }

 private:
  using StopCallback = std::optional<std::stop_callback<std::function<void()>>>;

  // Cancels the engine's call, present or next, once the token stops. That may be on any thread.
  void CancelOn(std::stop_token token, StopCallback& callback) {
    callback.emplace(std::move(token), [weak = weak_from_this()] {
      const auto self = weak.lock();
      if (self == nullptr) return;
      std::unique_lock lock(self->mutex_);
      self->cancelled_ = true;
      const Call call = self->call_;
      lock.unlock();
      call.Cancel();
    });
  }

  LlmModel& model() const { return *sequence_->model_; }
  Session& session() const { return *sequence_->session(); }
  size_t unsent_bytes() const { return request_.carrier ? request_.carrier->unsent_bytes() : 0; }

  template <typename Step>
  void Try(Step step) {
    if (absl::Status status = Catch(step); !status.ok()) Fail(std::move(status));
  }

  // A callback for the engine, which goes on with `next` unless the call has failed.
  template <typename T, typename Next>
  Session::Done<T> Then(Next next) {
    return [self = shared_from_this(), next](absl::StatusOr<T> result) {
      self->Try([&] { return result.ok() ? next(*result) : result.status(); });
    };
  }

  template <typename T>
  Session::Done<T> ThenReply() {
    return Then<T>([this](T& result) {
      GenerationEvent event;
      if constexpr (std::is_same_v<T, Answer>) {
        sequence_->candidate_ = 0;
        if (!generation_.stream) {
          for (const Candidate& candidate : result.candidates) deltas_->Add(candidate);
        }
        event.deltas = deltas_->Take();
      } else if constexpr (std::is_same_v<T, Scores>) {
        CountPrompt(model().statistics(), result.usage);
      } else if constexpr (std::is_same_v<T, Usage>) {
        if (generation_.op == Op::kPrefill) CountPrompt(model().statistics(), result);
      }
      event.result = std::move(result);
      Finish({.event = std::move(event)});
      return absl::OkStatus();
    });
  }

  absl::Status Open() {
    CancelOn(sequence_->cancelled_.get_token(), on_cancel_);
    Engine& engine = model().engine();
    if (const auto read_rest = std::exchange(generation_.read_rest, nullptr)) {
      PARLEY_RETURN_IF_ERROR(read_rest(generation_));
    }
    if (std::optional<Chat> chat = std::exchange(generation_.chat, std::nullopt)) {
      if (generation_.op == Op::kGenerate) generation_.op = Op::kDecode;
      generation_.session.turn_open = generation_.op == Op::kDecode;
      PARLEY_ASSIGN_OR_RETURN(calls_, PrepareChat(engine.info(), *std::move(chat),
                                                  generation_.session, generation_.decode));
    }
    deltas_.emplace(generation_.decode.candidates, calls_);
    TakeSuggested(engine.info().suggested_sampling, generation_.suggested_keys,
                  generation_.decode.sampling);
    generation_.decode.speculation = model().options().speculation;
    generation_.session.owner = request_.owner;

    if (generation_.op == Op::kClone) return Clone();
    if (request_.start) {
      auto opened = engine.OpenSession(std::move(generation_.session));
      if (const absl::Status& status = opened.status(); !status.ok()) {
        return BlamedField(status).empty() ? Blame("content", status) : status;
      }
      sequence_->Open(*std::move(opened));
    }
    if (generation_.op == Op::kCancel) return Select();
    if (request_.context.interruption.stop_requested()) return CallCancelled();
    if (unsent_bytes() > model().options().max_unsent_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("this stream has ", unsent_bytes(),
                       " bytes of responses that its client has not read; read them, and send "
                       "this request again"));
    }
    CancelOn(request_.context.interruption, on_interruption_);
    return Select();
  }

  // An interruption does not end a clone, since that would leave the sequence with no session.
  absl::Status Clone() {
    const auto* source = dynamic_cast<const LlmSequence*>(request_.context.source.get());
    if (source == nullptr || source->model_ != sequence_->model_) {
      return absl::FailedPreconditionError(
          "the model has been reloaded since the session to copy began; start a new session");
    }
    if (source->session() == nullptr) {
      return absl::FailedPreconditionError(
          "the session to copy is still opening; wait for its first response");
    }
    Watch(source->session()->CloneAsync(
        Then<std::unique_ptr<Session>>([this](std::unique_ptr<Session>& copy) {
          sequence_->Open(std::move(copy));
          return Select();
        })));
    return absl::OkStatus();
  }

  absl::Status Select() {
    if (!generation_.candidate) return Perform();
    session().SelectCandidateAsync(*generation_.candidate, Then<Usage>([this](const Usage&) {
      former_candidate_ = std::exchange(sequence_->candidate_, *generation_.candidate);
      return Perform();
    }));
    return absl::OkStatus();
  }

  absl::Status Perform() {
    Watch(StartOp());
    return absl::OkStatus();
  }

  Call StartAnswer() {
    Session::OnPiece on_piece;
    if (generation_.stream) on_piece = [this](const Candidate& piece) { Stream(piece); };
    Session::Done<Answer> done = ThenReply<Answer>();
    CountAnswer(model().shared_statistics(), on_piece, done);
    DecodeOptions& options = generation_.decode;
    if (generation_.op == Op::kDecode) {
      return session().DecodeAsync(std::move(options), std::move(on_piece), std::move(done));
    }
    return session().GenerateAsync(std::move(generation_.content), std::move(options),
                                   std::move(on_piece), std::move(done));
  }

  Call StartOp() {
    switch (generation_.op) {
      case Op::kGenerate:
      case Op::kDecode:
        return StartAnswer();
      case Op::kPrefill:
        return session().PrefillAsync(std::move(generation_.content), ThenReply<Usage>());
      case Op::kScore:
        return session().ScoreAsync(std::move(generation_.content), std::move(generation_.targets),
                                    ThenReply<Scores>());
      case Op::kCheckpoint:
        return session().CheckpointAsync(std::move(generation_.label), ThenReply<Usage>());
      case Op::kRewind:
        return session().RewindAsync(std::move(generation_.label), ThenReply<Usage>());
      default:
        return session().GetStateAsync(ThenReply<SessionState>());
    }
  }

  // Keeps the call for CancelOn. A clone that has already ended may replace the status call that
  // follows it, which is too quick to need cancelling.
  void Watch(const Call& call) {
    std::unique_lock lock(mutex_);
    if (finished_) return;
    call_ = call;
    const bool cancelled = cancelled_;
    lock.unlock();
    if (cancelled) call.Cancel();
  }

  void Stream(const Candidate& piece) {
    deltas_->Add(piece);
    if (!deltas_->ready() || (request_.carrier && request_.carrier->congested())) return;
    reply_({.event = GenerationEvent{.deltas = deltas_->Take()}, .final = false});
  }

  // A failed request leaves the session as it was, so its choice of candidate is taken back.
  void Fail(absl::Status status) {
    if (absl::IsCancelled(status) && request_.context.interruption.stop_requested()) {
      status = absl::CancelledError("the op cancel ended this request; the session is as before");
    }
    if (!former_candidate_) {
      Finish({.status = std::move(status)});
      return;
    }
    sequence_->candidate_ = *former_candidate_;
    session().SelectCandidateAsync(
        *former_candidate_, [self = shared_from_this(), status](const absl::StatusOr<Usage>&) {
          self->Finish({.status = status});
        });
  }

  void Finish(Response response) {
    {
      const std::lock_guard lock(mutex_);
      if (std::exchange(finished_, true)) return;
      call_ = {};
    }
    std::exchange(reply_, nullptr)(std::move(response));
  }

  const std::shared_ptr<LlmSequence> sequence_;
  Request request_;
  Reply reply_;
  Generation& generation_ = std::get<Generation>(request_.body);
  std::optional<CallSyntax> calls_;
  std::optional<DeltaBuffer> deltas_;
  std::optional<int> former_candidate_;
  StopCallback on_cancel_;
  StopCallback on_interruption_;

  std::mutex mutex_;  // guards what follows
  Call call_;
  bool cancelled_ = false;
  bool finished_ = false;
};

void LlmSequence::Run(Request request, Reply reply) {
  const bool quick = request.bytes <= kMaxQuickBytes;
  const auto operation =
      std::make_shared<Operation>(shared_from_this(), std::move(request), std::move(reply));
  if (quick) {
    operation->Start();
  } else {
    model_->executor().Post(WorkClass::kInteractive, [operation] { operation->Start(); });
  }
}

Session* LlmSequence::session() const {
  const std::lock_guard lock(mutex_);
  return session_.get();
}

void LlmSequence::Open(std::unique_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  session_ = std::move(session);
}

}  // namespace parley::serving
