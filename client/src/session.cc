#include "parley/client/session.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <future>
#include <utility>

#include "affinity.h"
#include "reconnector.h"
#include "session_history.h"
#include "stream_run.h"

namespace parley::client {
namespace {

using internal::StreamRun;
using Op = SessionRequest::Op;

// The id of the requests that rebuild a session. They are answered in order.
constexpr const char* kRebuildId = "rebuild";

Status NoSession() {
  return {StatusCode::kFailedPrecondition, "no session is open; call Session::Open"};
}

SessionRequest RequestFor(Op op, std::string label = "") {
  SessionRequest request;
  request.op = op;
  request.label = std::move(label);
  return request;
}

template <typename T>
void AddEach(const std::vector<T>& more, std::vector<T>& sums) {
  sums.resize(std::max(sums.size(), more.size()));
  for (size_t i = 0; i < more.size(); ++i) sums[i] += more[i];
}

void Join(const Answer& piece, Answer& whole) {
  AddEach(piece.texts, whole.texts);
  AddEach(piece.reasoning, whole.reasoning);
  AddEach(piece.token_counts, whole.token_counts);
  if (!piece.finish_reasons.empty()) whole.finish_reasons = piece.finish_reasons;
  if (!piece.scores.empty()) whole.scores = piece.scores;
  if (!piece.json.empty()) whole.json = piece.json;
}

}  // namespace

// The stream's callbacks share it with the Session.
class Session::State {
 public:
  State(LanguageModel model, SessionOptions options)
      : model_(std::move(model)),
        options_(std::move(options)),
        history_(options_.reconnect ? options_.reconnect->max_kept_bytes : 0) {}

  static StatusOr<Stream> Start(const std::shared_ptr<State>& self, const Client& client) {
    const std::optional<ReconnectOptions>& reconnect = self->options_.reconnect;
    if (Status status = internal::CheckReconnectOptions(reconnect); !status.ok()) return status;
    const std::scoped_lock lock(self->mutex_);
    StreamOptions options;
    options.call = self->CallOf(*client.core_);
    options.on_response = [self](const InferResult& result) { self->Receive(result); };
    options.on_end = [self](const Status& status) { self->End(status); };
    StreamRun::OnLoss on_loss;
    if (reconnect) on_loss = [self](const Status& cause) { self->Lost(cause); };
    StatusOr<Stream> stream = client.StartStream(std::move(options), std::move(on_loss));
    if (!stream.ok()) return stream;
    self->run_ = stream->state_->run();
    if (reconnect) {
      self->reconnector_.emplace(*reconnect, self->options_.call, self->run_,
                                 [state = self.get()] { state->Rebuild(); });
    }
    return stream;
  }

  // A request that awaits its final response.
  struct Sent {
    OnDone on_done;
    OnPiece on_piece;
    std::optional<Parameters> first;  // if it starts the sequence
    bool last = false;
    SessionRequest request;  // only if it may be sent again
    Answer whole;
  };

  Status Send(const SessionRequest& request, Sent sent) {
    const bool is_cancel = request.op == Op::kCancel;
    InferRequest made = Make(request, sent);
    if (options_.reconnect) sent.request = request;
    const std::scoped_lock lock(mutex_);
    if (is_cancel && cancel_is_last_ && !unanswered_.empty() && !sent.on_done) return {};
    if (unanswered_.size() >= options_.max_unanswered_requests + (is_cancel ? 1 : 0)) {
      return {StatusCode::kResourceExhausted,
              "too many of the session's requests are unanswered; wait for their results, or "
              "raise max_unanswered_requests"};
    }
    made.id = std::to_string(++requests_);
    made.sequence_id = id_;
    StatusOr<StreamRun::Outgoing> outgoing = run_->Encode(made);
    if (!outgoing.ok()) return outgoing.status();
    // The server would cancel the rebuilding too.
    if (is_cancel && !rebuilding_.empty()) {
      run_->Disconnect({StatusCode::kCancelled, "a cancel came while the session was rebuilt"});
    }
    Status status = run_->Send(*std::move(outgoing), StreamRun::WhenFull::kAccept);
    if (!status.ok()) return status;
    finishing_ |= sent.last;
    const bool needs_no_server = is_cancel || sent.last;
    unanswered_[requests_] = std::move(sent);
    cancel_is_last_ = is_cancel;
    if (!reconnector_ || !reconnector_->down()) return {};
    if (needs_no_server) {
      run_->RunAfter({}, [this] { AnswerWhileDown(); });
    } else {
      reconnector_->Advance(true, finishing_);
    }
    return {};
  }

  StatusOr<Answer> Ask(const SessionRequest& request, Sent sent) {
    if (run_->InCallback()) {
      return Status(StatusCode::kFailedPrecondition,
                    "a session's callback cannot wait for that session; use Submit");
    }
    const auto done = std::make_shared<std::promise<StatusOr<Answer>>>();
    std::future<StatusOr<Answer>> answer = done->get_future();
    sent.on_done = [done](StatusOr<Answer> result) { done->set_value(std::move(result)); };
    const Status status = Send(request, std::move(sent));
    return status.ok() ? answer.get() : status;
  }

  Status Close(std::chrono::microseconds timeout) {
    if (run_->InCallback()) {
      std::unique_lock lock(mutex_);
      finishing_ = true;
      lock.unlock();
      return run_->Finish(timeout);
    }
    const auto answered = std::make_shared<Status>();
    Sent sent;
    sent.on_done = [answered](const StatusOr<Answer>& last) { *answered = last.status(); };
    sent.last = true;
    if (Status status = Send(RequestFor(Op::kStatus), std::move(sent)); !status.ok()) return status;
    const Status ended = run_->Finish(timeout);
    return ended.ok() ? *answered : ended;
  }

  Parameters OpeningParameters() const {
    Parameters first;
    if (options_.use_template) first["template"] = *options_.use_template;
    if (options_.system) first["system"] = *options_.system;
    if (options_.reasoning_effort) first["reasoning_effort"] = *options_.reasoning_effort;
    return first;
  }

  StatusOr<Session> Clone(const Client& client) {
    const auto copy = std::make_shared<State>(model_, options_);
    std::unique_lock lock(mutex_);
    copy->history_ = history_;
    copy->affinity_ = affinity_;
    copy->token_ = token_;
    const uint64_t answered = requests_ - unanswered_.size();
    const auto from = static_cast<int64_t>(id_);
    lock.unlock();
    StatusOr<Session> session =
        Session::Start(client, copy, {{"op", std::string("clone")}, {"from", from}});
    lock.lock();
    // The server may have copied turns that the copy's history lacks.
    if (session.ok() && options_.reconnect && requests_ != answered) {
      copy->run_->Disconnect({StatusCode::kAborted, "the session changed while it was copied"});
    }
    lock.unlock();
    return session;
  }

  uint64_t id() {
    const std::scoped_lock lock(mutex_);
    return id_;
  }

 private:
  InferRequest Make(const SessionRequest& request, const Sent& sent) const {
    InferRequest made = MakeSessionRequest(model_, request, sent.on_piece != nullptr);
    made.sequence_start = sent.first.has_value();
    made.sequence_end = sent.last;
    if (sent.first) {
      for (const auto& [name, value] : *sent.first) made.parameters[name] = value;
    }
    return made;
  }

  // A copy has the affinity of its original, so that a proxy sends it to the same replica, and its
  // token, so that the server lets it in.
  CallOptions CallOf(const internal::Core& core) {
    const bool own = affinity_.empty();
    if (own) affinity_ = internal::AffinityOf(id_, model_.name);
    if (token_.empty()) token_ = core.token();
    return internal::WithAffinity(core, options_.call, token_, affinity_, own);
  }

  // Only the stream's callbacks change or remove a Sent, and they run one at a time.
  void Receive(const InferResult& response) {
    const StatusOr<Answer> piece = ReadAnswer(response);
    uint64_t id = 0;
    std::from_chars(response.id().data(), response.id().data() + response.id().size(), id);
    std::unique_lock lock(mutex_);
    const auto found = unanswered_.find(id);
    const bool known = found != unanswered_.end();
    const bool opens = known && found->second.first;
    // The server is full or is stopping, or it is not the one that has the session to copy.
    const StatusCode code = response.status().code();
    if (reconnector_ &&
        (code == StatusCode::kUnavailable ||
         (code == StatusCode::kNotFound && opens && found->second.first->count("from") > 0))) {
      return run_->Disconnect(response.status());
    }
    if (!rebuilding_.empty() && response.id() == kRebuildId) return CheckRebuilt(piece);
    lock.unlock();
    if (!known || (response.ok() && !piece.ok())) {
      return run_->Abort(
          piece.ok() ? Status(StatusCode::kDataLoss, "the server answered an unknown request")
                     : piece.status());
    }
    if (piece.ok()) {
      Join(*piece, found->second.whole);
      if (found->second.on_piece && !piece->texts.empty()) found->second.on_piece(*piece);
      if (!response.final()) return;
    }
    lock.lock();
    Sent sent = std::move(unanswered_.extract(found).mapped());
    if (reconnector_) {
      reconnector_->Progress();
      if (piece.ok()) history_.Add(std::move(sent.request), sent.whole);
    }
    lock.unlock();
    if (sent.on_done) sent.on_done(piece.ok() ? std::move(sent.whole) : piece);
  }

  void CheckRebuilt(const StatusOr<Answer>& answer) {
    if (answer.ok() && answer->text() == rebuilding_.front()) return rebuilding_.pop_front();
    // An Abort alone would still deliver what the server has answered in the wrong session.
    run_->Disconnect(answer.status());
    run_->Abort({answer.ok() ? StatusCode::kDataLoss : answer.status().code(),
                 "the session cannot be rebuilt: " +
                     (answer.ok() ? "an answer came out differently" : answer.status().message())});
  }

  void Lost(const Status& cause) {
    std::unique_lock lock(mutex_);
    if (reconnector_) reconnector_->Lost(cause);
    rebuilding_.clear();
    lock.unlock();
    AnswerWhileDown();
  }

  void AnswerWhileDown() {
    std::unique_lock lock(mutex_);
    while (reconnector_ && reconnector_->down()) {
      const std::optional<Status> status = FateOfFirst();
      if (!status) return reconnector_->Advance(!unanswered_.empty(), finishing_);
      const Sent sent = std::move(unanswered_.extract(unanswered_.begin()).mapped());
      lock.unlock();
      if (sent.on_done) sent.on_done(status->ok() ? StatusOr<Answer>(Answer()) : *status);
      lock.lock();
    }
  }

  // How the first unanswered request ends, if it is not to be sent again.
  std::optional<Status> FateOfFirst() const {
    if (unanswered_.empty()) return std::nullopt;
    const Sent& first = unanswered_.begin()->second;
    if (first.last || first.request.op == Op::kCancel) return Status();
    if (std::any_of(unanswered_.begin(), unanswered_.end(),
                    [](const auto& row) { return row.second.request.op == Op::kCancel; })) {
      return Status(StatusCode::kCancelled,
                    "a cancel ended this request; the session is as before");
    }
    if (first.whole.texts.empty()) return std::nullopt;
    // Another try may give other words than those that the caller has seen.
    return Status(StatusCode::kUnavailable,
                  "the server was lost during this answer; the session is as before, so ask again");
  }

  // The sequence gets a new id, since the old one may live on where it was.
  void Rebuild() {
    std::unique_lock lock(mutex_);
    while (FateOfFirst()) {
      lock.unlock();
      AnswerWhileDown();
      lock.lock();
    }
    if (!reconnector_) return;
    if (!unanswered_.empty()) {
      std::optional<int>& candidate = unanswered_.begin()->second.request.candidate;
      if (candidate && history_.Choose(*candidate)) candidate.reset();
    }
    const auto replays = history_.Rebuild();
    if (!replays.ok()) return reconnector_->GiveUp(replays.status().message());
    id_ = NewSequenceId();
    affinity_.clear();

    std::vector<InferRequest> requests;
    const auto add = [&](const SessionRequest& request, const Sent& sent, std::string id) {
      InferRequest& made = requests.emplace_back(Make(request, sent));
      made.id = std::move(id);
      made.sequence_id = id_;
    };
    Sent opening;
    opening.first = OpeningParameters();
    add(RequestFor(Op::kStatus), opening, kRebuildId);
    rebuilding_ = {""};
    for (const auto& [request, text] : *replays) {
      add(request, {}, kRebuildId);
      rebuilding_.push_back(text);
    }
    for (auto& [id, sent] : unanswered_) {
      sent.first.reset();
      add(sent.request, sent, std::to_string(id));
    }
    reconnector_->Redial(CallOf(run_->core()), requests);
  }

  void End(Status status) {
    if (status.ok()) status = {StatusCode::kUnavailable, "the server ended the session's stream"};
    std::unique_lock lock(mutex_);
    const std::map<uint64_t, Sent> unanswered = std::exchange(unanswered_, {});
    lock.unlock();
    // One callback that throws must not leave the other callers waiting.
    std::exception_ptr thrown;
    for (const auto& [request, sent] : unanswered) {
      try {
        if (sent.on_done) sent.on_done(status);
      } catch (...) {
        thrown = std::current_exception();
      }
    }
    if (thrown) std::rethrow_exception(thrown);
  }

  const LanguageModel model_;
  const SessionOptions options_;
  std::shared_ptr<StreamRun> run_;  // set once, in Start; the run lets go of this at its end

  std::mutex mutex_;  // guards the rest
  uint64_t id_ = NewSequenceId();
  std::string affinity_;
  std::string token_;
  uint64_t requests_ = 0;
  std::map<uint64_t, Sent> unanswered_;  // by request id
  bool cancel_is_last_ = false;
  bool finishing_ = false;
  // These are for a session that reconnects.
  std::optional<internal::Reconnector> reconnector_;
  internal::SessionHistory history_;
  std::deque<std::string> rebuilding_;  // the texts that the requests with kRebuildId must give
};

// The first request does nothing but open the session, since its failure would leave none.
StatusOr<Session> Session::Start(const Client& client, std::shared_ptr<State> state,
                                 Parameters first) {
  Session session;
  session.state_ = std::move(state);
  StatusOr<Stream> stream = State::Start(session.state_, client);
  if (!stream.ok()) return stream.status();
  session.stream_ = *std::move(stream);
  State::Sent sent;
  sent.first = std::move(first);
  const StatusOr<Answer> opened = session.state_->Ask(RequestFor(Op::kStatus), std::move(sent));
  if (!opened.ok()) return opened.status();
  return session;
}

StatusOr<Session> Session::Open(const Client& client, LanguageModel model, SessionOptions options) {
  const auto state = std::make_shared<State>(std::move(model), std::move(options));
  return Start(client, state, state->OpeningParameters());
}

Session::Session() = default;
Session::Session(Session&& other) noexcept = default;
Session::~Session() = default;

Session& Session::operator=(Session&& other) noexcept {
  if (this == &other) return *this;
  stream_ = std::move(other.stream_);  // first, since its callbacks may still use the state
  state_ = std::move(other.state_);
  return *this;
}

// Each holds the state, since a callback may destroy the Session meanwhile.
Status Session::Submit(const SessionRequest& request, OnDone on_done, OnPiece on_piece) {
  const std::shared_ptr<State> state = state_;
  if (!state) return NoSession();
  State::Sent sent;
  sent.on_done = std::move(on_done);
  sent.on_piece = std::move(on_piece);
  return state->Send(request, std::move(sent));
}

StatusOr<Answer> Session::Run(const SessionRequest& request, OnPiece on_piece) {
  const std::shared_ptr<State> state = state_;
  if (!state) return NoSession();
  State::Sent sent;
  sent.on_piece = std::move(on_piece);
  return state->Ask(request, std::move(sent));
}

StatusOr<Answer> Session::Generate(std::string text, Sampling sampling, OnPiece on_piece) {
  SessionRequest request;
  request.text = std::move(text);
  request.sampling = std::move(sampling);
  return Run(request, std::move(on_piece));
}

Status Session::Prefill(std::string text) {
  SessionRequest request = RequestFor(Op::kPrefill);
  request.text = std::move(text);
  return Run(request).status();
}

StatusOr<Answer> Session::Decode(Sampling sampling, OnPiece on_piece) {
  SessionRequest request = RequestFor(Op::kDecode);
  request.sampling = std::move(sampling);
  return Run(request, std::move(on_piece));
}

StatusOr<Answer> Session::Score(std::vector<std::string> targets) {
  SessionRequest request = RequestFor(Op::kScore);
  request.targets = std::move(targets);
  return Run(request);
}

Status Session::Checkpoint(std::string label) {
  return Run(RequestFor(Op::kCheckpoint, std::move(label))).status();
}

Status Session::Rewind(std::string label) {
  return Run(RequestFor(Op::kRewind, std::move(label))).status();
}

StatusOr<Session> Session::Clone(const Client& client) {
  const std::shared_ptr<State> state = state_;
  if (const auto settled = Run(RequestFor(Op::kStatus)); !settled.ok()) return settled.status();
  return state->Clone(client);
}

Status Session::Close(std::chrono::microseconds timeout) {
  const std::shared_ptr<State> state = state_;
  return state ? state->Close(timeout) : NoSession();
}

Status Session::Cancel() { return Submit(RequestFor(Op::kCancel), nullptr); }

uint64_t Session::id() const { return state_ ? state_->id() : 0; }

}  // namespace parley::client
