#include "parley/client/session.h"

#include <algorithm>
#include <future>
#include <utility>

#include "stream_run.h"

namespace parley::client {
namespace {

using internal::StreamRun;
using Op = SessionRequest::Op;

Status NotOpen() {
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
      : model(std::move(model)), options(std::move(options)) {}

  static StatusOr<Stream> Start(const std::shared_ptr<State>& self, const Client& client) {
    StreamOptions options;
    options.call = self->options.call;
    options.on_response = [self](const InferResult& result) { self->Receive(result); };
    options.on_end = [self](const Status& status) { self->End(status); };
    const std::scoped_lock lock(self->mutex_);
    StatusOr<Stream> stream = client.StartStream(std::move(options));
    if (stream.ok()) self->run_ = stream->state_->run();
    return stream;
  }

  InferRequest Make(const SessionRequest& request, bool stream = false) const {
    return MakeSessionRequest(model, request, stream);
  }

  Status Send(InferRequest request, OnDone on_done, OnPiece on_piece, bool is_cancel = false) {
    const std::scoped_lock lock(mutex_);
    if (is_cancel && cancel_is_last_ && !unanswered_.empty() && !on_done) return {};
    if (unanswered_.size() >= options.max_unanswered_requests + (is_cancel ? 1 : 0)) {
      return {StatusCode::kResourceExhausted,
              "too many of the session's requests are unanswered; wait for their results, or "
              "raise max_unanswered_requests"};
    }
    request.id = std::to_string(++requests_);
    request.sequence_id = id;
    StatusOr<StreamRun::Outgoing> outgoing = run_->Encode(request);
    if (!outgoing.ok()) return outgoing.status();
    Status sent = run_->Send(*std::move(outgoing), StreamRun::WhenFull::kAccept);
    if (!sent.ok()) return sent;
    unanswered_[request.id] = {std::move(on_done), std::move(on_piece), {}};
    cancel_is_last_ = is_cancel;
    return {};
  }

  StatusOr<Answer> Ask(InferRequest request, OnPiece on_piece = nullptr, bool is_cancel = false) {
    if (run_->InCallback()) {
      return Status(StatusCode::kFailedPrecondition,
                    "a session's callback cannot wait for that session; use Submit");
    }
    const auto done = std::make_shared<std::promise<StatusOr<Answer>>>();
    std::future<StatusOr<Answer>> answer = done->get_future();
    const Status sent = Send(
        std::move(request), [done](StatusOr<Answer> result) { done->set_value(std::move(result)); },
        std::move(on_piece), is_cancel);
    return sent.ok() ? answer.get() : sent;
  }

  Status Close(std::chrono::microseconds timeout) {
    if (run_->InCallback()) return run_->Finish(timeout);
    InferRequest request = Make(RequestFor(Op::kStatus));
    request.sequence_end = true;
    const auto answered = std::make_shared<Status>();
    Status sent = Send(
        std::move(request), [answered](const StatusOr<Answer>& last) { *answered = last.status(); },
        nullptr);
    if (!sent.ok()) return sent;
    const Status ended = run_->Finish(timeout);
    return ended.ok() ? *answered : ended;
  }

  const LanguageModel model;
  const SessionOptions options;
  const uint64_t id = NewSequenceId();

 private:
  struct Sent {
    OnDone on_done;
    OnPiece on_piece;
    Answer whole;
  };

  // Only the stream's callbacks change or remove a Sent, and they run one at a time.
  void Receive(const InferResult& response) {
    const StatusOr<Answer> piece = ReadAnswer(response);
    std::unique_lock lock(mutex_);
    const auto found = unanswered_.find(response.id());
    const bool known = found != unanswered_.end();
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
    lock.unlock();
    if (sent.on_done) sent.on_done(piece.ok() ? std::move(sent.whole) : piece);
  }

  void End(Status status) {
    if (status.ok()) status = {StatusCode::kUnavailable, "the server ended the session's stream"};
    std::unique_lock lock(mutex_);
    const std::map<std::string, Sent> unanswered = std::exchange(unanswered_, {});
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

  std::shared_ptr<StreamRun> run_;  // set once, in Start; the run lets go of this at its end

  std::mutex mutex_;  // guards the rest
  uint64_t requests_ = 0;
  std::map<std::string, Sent> unanswered_;
  bool cancel_is_last_ = false;
};

// The first request does nothing but open the session, since its failure would leave none.
StatusOr<Session> Session::Start(const Client& client, LanguageModel model, SessionOptions options,
                                 Parameters first) {
  Session session;
  session.state_ = std::make_shared<State>(std::move(model), std::move(options));
  StatusOr<Stream> stream = State::Start(session.state_, client);
  if (!stream.ok()) return stream.status();
  session.stream_ = *std::move(stream);
  InferRequest request = session.state_->Make(RequestFor(Op::kStatus));
  request.sequence_start = true;
  first.merge(request.parameters);
  request.parameters = std::move(first);
  const StatusOr<Answer> opened = session.state_->Ask(std::move(request));
  if (!opened.ok()) return opened.status();
  return session;
}

StatusOr<Session> Session::Open(const Client& client, LanguageModel model, SessionOptions options) {
  Parameters first;
  if (options.use_template) first["template"] = *options.use_template;
  if (options.system) first["system"] = *options.system;
  return Start(client, std::move(model), std::move(options), std::move(first));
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
  if (!state) return NotOpen();
  InferRequest made = state->Make(request, on_piece != nullptr);
  return state->Send(std::move(made), std::move(on_done), std::move(on_piece),
                     request.op == Op::kCancel);
}

StatusOr<Answer> Session::Run(const SessionRequest& request, OnPiece on_piece) {
  const std::shared_ptr<State> state = state_;
  if (!state) return NotOpen();
  InferRequest made = state->Make(request, on_piece != nullptr);
  return state->Ask(std::move(made), std::move(on_piece), request.op == Op::kCancel);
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
  return Start(client, state->model, state->options,
               {{"op", std::string("clone")}, {"from", static_cast<int64_t>(state->id)}});
}

Status Session::Close(std::chrono::microseconds timeout) {
  const std::shared_ptr<State> state = state_;
  return state ? state->Close(timeout) : NotOpen();
}

Status Session::Cancel() { return Submit(RequestFor(Op::kCancel), nullptr); }

uint64_t Session::id() const { return state_ ? state_->id : 0; }

}  // namespace parley::client
