#include "frontend/http/connection.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/memory_budget.h"
#include "base/quote.h"
#include "base/random_id.h"
#include "frontend/common/deadline.h"
#include "frontend/common/outbox.h"
#include "frontend/common/refusals.h"
#include "frontend/http/request_key.h"
#include "frontend/http/request_parser.h"
#include "frontend/http/socket_connection.h"

namespace parley::frontend {
namespace {

constexpr size_t kMaxIdBytes = 128;
constexpr size_t kHeadReadBytes = 8 << 10;
constexpr size_t kBodyReadBytes = 256 << 10;
// A connection reads ahead while a request is being answered, to notice if the client goes.
constexpr size_t kReadAheadBytes = 64 << 10;

struct HttpSite {
  const Site& site;
  Router router;
  Origins origins;
};

class Connection;

class OpenExchange final : public HttpExchange {
 public:
  using Sink = absl::AnyInvocable<void(std::string) &&>;

  OpenExchange(Connection& connection, HttpRequest request);

  void Dispatch();
  void ReadBody(Sink done) override { RequestBody(std::move(done), true); }
  void ReadPiece(Sink done) override { RequestBody(std::move(done), false); }
  void Respond(HttpResponse response) override;
  void Fail(const absl::Status& status, int http_status) override;
  void StartStream(HttpResponse head) override;
  void Write(std::string part) override;
  void EndStream() override;
  void Upgrade(std::shared_ptr<SocketHandler> handler, std::string_view subprotocol) override;

  bool wants_body() const { return sink_ != nullptr; }
  // Takes what has come of the body, or leaves it to grow.
  void DeliverBody(std::string& body, bool complete);
  // Detaches the exchange from its connection, so that nothing more is sent.
  void End(bool abandoned);
  using Caller::SetUnsent;

 private:
  void RequestBody(Sink done, bool whole);
  bool RefuseIfTooLarge(uint64_t bytes);
  void SendHead(HttpResponse& head);
  void OnFault(const absl::Status& status) override { Fail(status, 0); }

  Connection* connection_;  // null once the exchange has ended
  Fields headers_;          // for any response
  Sink sink_;
  bool whole_ = false;
  bool has_read_ = false;
  uint64_t taken_ = 0;  // of the body, in pieces
  bool streaming_ = false;
  bool sends_events_ = false;
  bool is_probe_ = false;  // its error is an answer, such as "not ready", and no refusal
};

// Reads requests one at a time, and writes their responses.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::shared_ptr<const HttpSite> http, std::shared_ptr<Transport> transport,
             absl::Status admitted)
      : http_(std::move(http)), transport_(std::move(transport)), admitted_(std::move(admitted)) {}

  void Open() {
    deadline_ =
        Deadline(http_->site.clock, transport_, shared_from_this(), &Connection::OnDeadline);
    transport_->OnStop([weak = weak_from_this()] {
      const auto self = weak.lock();
      if (self == nullptr) return;
      self->last_ = true;
      if (self->state_ == State::kHead) self->Drop();
    });
    alive_ = shared_from_this();
    AwaitRequest();
    Advance();
  }

 private:
  friend class OpenExchange;

  enum class State { kHead, kHandling, kFlushing, kClosed };

  void AwaitRequest() {
    state_ = State::kHead;
    parser_.emplace();
    has_bytes_ = false;
    input_.shrink_to_fit();
    ResetDeadline();
  }

  void ResetDeadline() {
    progress_ = 0;
    expired_ = false;
    deadline_.SetIn(http_->site.limits.timeout);
  }

  // Handlers come back here through Post, so that none is entered twice.
  void AdvanceSoon() {
    transport_->Post([self = shared_from_this()] { self->Advance(); });
  }

  void Advance() {
    if (state_ == State::kHead) ReadHead();
    if (state_ == State::kHandling && exchange_->wants_body() && Parse()) {
      std::shared_ptr(exchange_)->DeliverBody(parser_->body(), parser_->done());
    }
    if (state_ == State::kClosed || reading_ || ended_input_) return;
    const bool needs_body =
        state_ == State::kHandling && exchange_->wants_body() && !parser_->done();
    if (!needs_body && state_ != State::kHead && input_.size() >= kReadAheadBytes) return;
    buffer_.resize(needs_body ? kBodyReadBytes : kHeadReadBytes);
    if (state_ != State::kHandling || parser_->done()) buffer_.shrink_to_fit();
    reading_ = true;
    transport_->ReadSome(buffer_, [self = shared_from_this()](size_t size) { self->OnRead(size); });
  }

  void OnRead(size_t size) {
    reading_ = false;
    if (size == 0) {
      ended_input_ = last_ = true;
      if (state_ != State::kFlushing) Drop();
      return;
    }
    input_.append(buffer_.data(), size);
    progress_ += size;
    if (state_ == State::kHandling && exchange_->wants_body() &&
        progress_ >= ConnectionLimits::kProgressBytes) {
      ResetDeadline();
    }
    Advance();
  }

  absl::Status FeedParser() {
    std::string_view unread = input_;
    absl::Status status = parser_->Read(unread);
    input_.erase(0, input_.size() - unread.size());
    return status;
  }

  // False if the request is malformed, which is then answered.
  bool Parse() {
    const absl::Status status = FeedParser();
    if (!status.ok()) Refuse(status, absl::IsOutOfRange(status) ? 431 : 400);
    return status.ok();
  }

  void ReadHead() {
    has_bytes_ |= !input_.empty();
    if (Parse() && parser_->has_head()) {
      last_ |= !parser_->keeps_alive() || !parser_->takes_chunks() || !admitted_.ok();
      Begin()->Dispatch();
    }
  }

  std::shared_ptr<OpenExchange> Begin() {
    state_ = State::kHandling;
    deadline_.Clear();
    parser_->request().connection = number_;
    return exchange_ = std::make_shared<OpenExchange>(*this, std::move(parser_->request()));
  }

  void Refuse(const absl::Status& status, int http_status) {
    last_ = true;
    (exchange_ != nullptr ? std::shared_ptr(exchange_) : Begin())->Fail(status, http_status);
  }

  void OnDeadline() {
    if (state_ == State::kHead && !has_bytes_) {
      // A client without a token would lose its sequences with the connection.
      const bool needed =
          http_->site.service.sequences.HasSequenceOf(serving::ClientId::On(number_));
      needed ? ResetDeadline() : Drop();
    } else if (state_ == State::kHead || (state_ == State::kHandling && exchange_->wants_body())) {
      Refuse(absl::DeadlineExceededError(
                 "the request came too slowly (--http-timeout-secs); send it without pauses"),
             408);
    } else {
      expired_ = true;
    }
  }

  // Whether the next request can be found, although this one's body was not asked for.
  bool SkipBody() { return FeedParser().ok() && parser_->done(); }

  void Flush() {
    if (exchange_ != nullptr) exchange_->SetUnsent(outbox_.bytes());
    if (outbox_.writing() || state_ == State::kClosed) return;
    if (outbox_.bytes() > 0) {
      transport_->WriteSome(outbox_.Take(), [self = shared_from_this()](size_t size) {
        self->outbox_.Written(size);
        size == 0 ? self->Drop() : self->Flush();
      });
    } else if (state_ == State::kFlushing && last_) {
      transport_->Linger();
      Leave();
    } else if (state_ == State::kFlushing) {
      AwaitRequest();
      AdvanceSoon();
    }
  }

  void Finish() {
    state_ = State::kFlushing;
    deadline_.Clear();
    std::exchange(exchange_, nullptr)->End(false);
    Flush();
  }

  void Drop() {
    if (state_ == State::kClosed) return;
    transport_->Close();
    Leave();
  }

  // The connection may still be on the stack, so a later task destroys it.
  void Leave() {
    state_ = State::kClosed;
    deadline_.Clear();
    if (exchange_ != nullptr) std::exchange(exchange_, nullptr)->End(true);
    transport_->Post([last = std::move(alive_)] {});
  }

  const std::shared_ptr<const HttpSite> http_;
  const std::shared_ptr<Transport> transport_;
  const absl::Status admitted_;
  const uint64_t number_ = serving::ClientId::NewNumber();
  std::shared_ptr<Connection> alive_;  // keeps it alive while no read or write is running
  State state_ = State::kHead;
  bool last_ = false;  // no request follows this one
  Deadline deadline_;

  std::vector<char> buffer_;
  std::string input_;
  bool reading_ = false;
  bool ended_input_ = false;
  bool has_bytes_ = false;  // of the next request
  size_t progress_ = 0;     // since the deadline was set
  bool expired_ = false;    // the deadline passed while the server was not reading

  std::optional<RequestParser> parser_;
  std::shared_ptr<OpenExchange> exchange_;  // exactly in kHandling
  Outbox outbox_;
};

OpenExchange::OpenExchange(Connection& connection, HttpRequest request)
    : HttpExchange(connection.http_->site, connection.transport_, std::move(request)),
      connection_(&connection) {
  const std::string_view given = this->request().Header("x-request-id");
  SetId(given.empty() || given.size() > kMaxIdBytes ? RandomId("req_") : std::string(given));
}

void OpenExchange::Dispatch() {
  const HttpSite& http = *connection_->http_;
  absl::StatusOr<Fields> cors = http.origins.Check(request());
  if (!cors.ok()) return Fail(cors.status(), 0);
  headers_ = *std::move(cors);
  if (auto preflight = Origins::AnswerPreflight(request())) return Respond(*std::move(preflight));
  std::string methods;
  const Router::Route* route = http.router.Find(mutable_request(), methods);
  if (route == nullptr) {
    const std::string path = Quote(request().path);
    if (methods.empty()) return Fail(absl::NotFoundError(absl::StrCat("there is no ", path)), 0);
    headers_.emplace_back("Allow", methods);
    return Fail(Invalid(path, " takes only ", methods), 405);
  }
  absl::StatusOr<std::string> owner = site().keys.Check(KeyOf(request()), route->access);
  if (!owner.ok()) return Fail(owner.status(), 0);
  SetOwner(*std::move(owner));
  // A probe must not take a busy server for a dead one.
  if (!connection_->admitted_.ok() && route->access != Access::kAnyone) {
    return Fail(connection_->admitted_, 0);
  }
  is_probe_ = route->access == Access::kAnyone;
  Guard([&] { route->handler(std::static_pointer_cast<HttpExchange>(shared_from_this())); });
}

void OpenExchange::RequestBody(Sink done, bool whole) {
  if (connection_ == nullptr) return;
  whole_ = whole;
  if (!std::exchange(has_read_, true)) {
    if (RefuseIfTooLarge(request().content_length.value_or(0))) return;
    if (absl::EqualsIgnoreCase(request().Header("expect"), "100-continue") && !streaming_) {
      connection_->outbox_.Push("HTTP/1.1 100 Continue\r\n\r\n");
      connection_->Flush();
    }
    connection_->ResetDeadline();
  } else if (connection_->expired_ || connection_->progress_ >= ConnectionLimits::kProgressBytes) {
    connection_->ResetDeadline();
  }
  sink_ = std::move(done);
  connection_->AdvanceSoon();
}

bool OpenExchange::RefuseIfTooLarge(uint64_t bytes) {
  const uint64_t most = whole_ ? site().limits.max_body_bytes : site().limits.max_upload_bytes;
  if (bytes <= most) {
    const absl::Status room = MemoryBudget::Shared().AdmitMessage(whole_ ? bytes : 0);
    if (!room.ok()) Fail(room, 0);
    return !room.ok();
  }
  Fail(Invalid("the request's body has more than ", most, " bytes (",
               whole_ ? "--http-max-input-size" : "--max-upload-mb", "); send less"),
       413);
  return true;
}

void OpenExchange::DeliverBody(std::string& body, bool complete) {
  if (RefuseIfTooLarge(taken_ + body.size())) return;
  if (!complete && (whole_ || body.empty())) return;
  taken_ += body.size();
  Guard([&] { std::exchange(sink_, nullptr)(std::exchange(body, {})); });
}

void OpenExchange::SendHead(HttpResponse& head) {
  Connection& connection = *connection_;
  connection.last_ = connection.last_ || !connection.SkipBody();
  head.headers.insert(head.headers.end(), headers_.begin(), headers_.end());
  head.headers.emplace_back("X-Request-Id", id());
  if (LogsVerbosely()) {
    LogVerbose(absl::StrCat(site().keys.QuoteSafely(request().Summary()), ": ", head.status), id());
  }
  if (head.status >= 400 && !is_probe_) {
    site().refusals.Add({"http", absl::StrCat(head.status), transport()->peer(), KeyOf(request()),
                         request().Summary(), id()});
  }
  if (connection.last_) head.headers.emplace_back("Connection", "close");
  connection.outbox_.Push(ResponseHead(head));
}

void OpenExchange::Respond(HttpResponse response) {
  if (connection_ == nullptr || streaming_) return;
  if (response.status != 204 && response.status != 304) {
    response.headers.emplace_back("Content-Length", absl::StrCat(response.body.size()));
  }
  SendHead(response);
  if (request().method != "HEAD") connection_->outbox_.Push(std::move(response.body));
  connection_->Finish();
}

void OpenExchange::Fail(const absl::Status& status, int http_status) {
  if (connection_ == nullptr) return;
  HttpResponse response{.status = http_status != 0 ? http_status : HttpStatusOf(status)};
  response.body = connection_->http_->router.FormatError(request().path, status, response.status);
  if (streaming_ && !sends_events_) {
    // A body without its last chunk is the only error that such a stream can give.
    connection_->last_ = true;
    connection_->Finish();
    return;
  }
  if (streaming_) {
    Write(absl::StrCat("data: ", response.body, "\n\n"));
    EndStream();
    return;
  }
  if (response.status == 503) response.headers.emplace_back("Retry-After", "1");
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  Respond(std::move(response));
}

void OpenExchange::StartStream(HttpResponse head) {
  if (connection_ == nullptr || std::exchange(streaming_, true)) return;
  sends_events_ = head.content_type == kEventStream;
  if (connection_->parser_->takes_chunks())
    head.headers.emplace_back("Transfer-Encoding", "chunked");
  head.headers.emplace_back("Cache-Control", "no-cache");
  head.headers.emplace_back("X-Accel-Buffering", "no");  // or nginx would hold the events back
  SendHead(head);
  Write(std::move(head.body));
}

void OpenExchange::Write(std::string part) {
  if (connection_ == nullptr) return;
  if (!part.empty() && connection_->parser_->takes_chunks()) {
    part = absl::StrCat(absl::Hex(part.size()), "\r\n", part, "\r\n");
  }
  if (request().method != "HEAD") connection_->outbox_.Push(std::move(part));
  connection_->Flush();
}

void OpenExchange::EndStream() {
  if (connection_ == nullptr) return;
  if (!streaming_) StartStream({.content_type = kEventStream});
  if (connection_->parser_->takes_chunks() && request().method != "HEAD") {
    connection_->outbox_.Push("0\r\n\r\n");
  }
  connection_->Finish();
}

void OpenExchange::Upgrade(std::shared_ptr<SocketHandler> handler, std::string_view subprotocol) {
  if (connection_ == nullptr) return;
  if (const absl::Status status = CheckUpgrade(request()); !status.ok()) {
    headers_.emplace_back("Upgrade", "websocket");
    headers_.emplace_back("Sec-WebSocket-Version", "13");
    return Fail(status, 426);
  }
  if (connection_->reading_) {
    return Fail(absl::InvalidArgumentError(
                    "a WebSocket's handshake cannot be pipelined; send it on a new connection"),
                0);
  }
  const auto self = shared_from_this();
  OpenWebSocket(*this, request(), subprotocol, std::move(connection_->input_), std::move(handler));
  connection_->Leave();
}

void OpenExchange::End(bool abandoned) {
  connection_ = nullptr;
  if (abandoned || unanswered() > 0) Lose();
  // The handler may still be on the stack, without a reference of its own.
  transport()->Post([self = shared_from_this(), sink = std::exchange(sink_, nullptr)] {});
}

}  // namespace

Protocol HttpProtocol(const Site& site, Router router, Origins origins) {
  auto http = std::make_shared<const HttpSite>(site, std::move(router), std::move(origins));
  return [http](std::shared_ptr<Transport> transport, const absl::Status& admitted) {
    std::make_shared<Connection>(http, std::move(transport), admitted)->Open();
  };
}

}  // namespace parley::frontend
