#include "serving/models/llm/llm_sequence.h"

#include <functional>
#include <optional>
#include <stop_token>

#include "absl/strings/str_cat.h"
#include "base/blame.h"
#include "base/status_macros.h"
#include "serving/catch.h"
#include "serving/errors.h"
#include "serving/models/llm/llm_outputs.h"
#include "serving/models/llm/llm_request.h"

namespace parley::serving {
namespace {

// A larger request is read on a worker, not on the network thread that brings it.
constexpr size_t kMaxQuickBytes = 16 << 10;
// While a client has this much left to read, pieces are joined instead of sent.
constexpr size_t kMaxStreamedAheadBytes = 64 << 10;

}  // namespace

// One request. Its steps follow one another, each started by the engine's callback for the last.
class LlmSequence::Job : public std::enable_shared_from_this<Job> {
 public:
  Job(std::shared_ptr<LlmSequence> sequence, Request request, Reply reply)
      : sequence_(std::move(sequence)), request_(std::move(request)), reply_(std::move(reply)) {}

  void Start() {
    Try([&] { return Open(); });
  }

  // From any thread.
  void Cancel() {
    std::unique_lock lock(mutex_);
    cancelled_ = true;
    const Call call = call_;
    lock.unlock();
    call.Cancel();
  }

 private:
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
    return Then<T>([this](const T& result) {
      if constexpr (std::is_same_v<T, Answer>) sequence_->candidate_ = 0;
      Finish({.outputs = outputs_->Make(result)});
      return absl::OkStatus();
    });
  }

  absl::Status Open() {
    Engine& engine = model().engine();
    PARLEY_ASSIGN_OR_RETURN(read_,
                            ReadLlmRequest(request_, engine.info(), model().options().speculation));
    request_.inputs.clear();
    outputs_.emplace(engine, request_, read_);
    if (outputs_->NeedsScores() && !read_.decode.log_probabilities) {
      read_.decode.log_probabilities = 0;
    }
    if (read_.op == LlmOp::kClone) return Clone();
    if (request_.start) {
      auto opened = engine.OpenSession(std::move(read_.session));
      if (!opened.ok()) return Blame("content", opened.status());
      sequence_->Open(*std::move(opened));
    }
    if (read_.op == LlmOp::kCancel) return Select();
    if (request_.interruption.stop_requested()) return CallCancelled();
    if (unsent_bytes() > model().options().max_unsent_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("this stream has ", unsent_bytes(),
                       " bytes of responses that its client has not read; read them, and send "
                       "this request again"));
    }
    on_interruption_.emplace(request_.interruption, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->Cancel();
    });
    return Select();
  }

  // An interruption does not end it, since that would leave the sequence with no session.
  absl::Status Clone() {
    const auto* source = dynamic_cast<const LlmSequence*>(request_.source.get());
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
    if (!read_.candidate) return Perform();
    session().SelectCandidateAsync(*read_.candidate, Then<Usage>([this](const Usage&) {
      former_candidate_ = std::exchange(sequence_->candidate_, *read_.candidate);
      return Perform();
    }));
    return absl::OkStatus();
  }

  absl::Status Perform() {
    Watch(StartOp());
    return absl::OkStatus();
  }

  Call StartOp() {
    Session::OnPiece on_piece;
    if (read_.stream) on_piece = [this](const Candidate& piece) { Stream(piece); };
    switch (read_.op) {
      case LlmOp::kGenerate:
        return session().GenerateAsync(std::move(read_.content), std::move(read_.decode),
                                       std::move(on_piece), ThenReply<Answer>());
      case LlmOp::kPrefill:
        return session().PrefillAsync(std::move(read_.content), ThenReply<Usage>());
      case LlmOp::kDecode:
        return session().DecodeAsync(std::move(read_.decode), std::move(on_piece),
                                     ThenReply<Answer>());
      case LlmOp::kScore:
        return session().ScoreAsync(std::move(read_.content), std::move(read_.targets),
                                    ThenReply<Scores>());
      case LlmOp::kCheckpoint:
        return session().CheckpointAsync(std::move(read_.label), ThenReply<Usage>());
      case LlmOp::kRewind:
        return session().RewindAsync(std::move(read_.label), ThenReply<Usage>());
      default:
        return session().GetStateAsync(ThenReply<SessionState>());
    }
  }

  // The call may have ended already, and a later one begun; that one is then quick.
  void Watch(const Call& call) {
    std::unique_lock lock(mutex_);
    if (finished_) return;
    call_ = call;
    const bool cancelled = cancelled_;
    lock.unlock();
    if (cancelled) call.Cancel();
  }

  void Stream(const Candidate& piece) {
    outputs_->Add(piece);
    if (!outputs_->HasNews() || unsent_bytes() > kMaxStreamedAheadBytes) return;
    std::vector<Tensor> news = outputs_->TakeNews();
    if (!news.empty()) reply_({.outputs = std::move(news), .final = false});
  }

  // A failed request leaves the session as it was, so its choice of candidate is taken back.
  void Fail(absl::Status status) {
    if (absl::IsCancelled(status) && request_.interruption.stop_requested()) {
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
  LlmRequest read_;
  std::optional<LlmOutputs> outputs_;
  std::optional<int> former_candidate_;
  std::optional<std::stop_callback<std::function<void()>>> on_interruption_;

  std::mutex mutex_;  // guards what follows
  Call call_;
  bool cancelled_ = false;
  bool finished_ = false;
};

void LlmSequence::Run(Request request, Reply reply) {
  const bool quick = request.ByteSize() <= kMaxQuickBytes;
  const auto job = std::make_shared<Job>(shared_from_this(), std::move(request), std::move(reply));
  std::unique_lock lock(mutex_);
  job_ = job;
  const bool cancelled = cancelled_;
  lock.unlock();
  if (cancelled) job->Cancel();
  if (quick) {
    job->Start();
  } else {
    model_->executor().Post(WorkClass::kInteractive, [job] { job->Start(); });
  }
}

void LlmSequence::Cancel() {
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  const std::shared_ptr<Job> job = job_.lock();
  lock.unlock();
  if (job != nullptr) job->Cancel();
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
