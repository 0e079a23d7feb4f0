#include "frontend/http/socket_connection.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/errors.h"
#include "base/memory_budget.h"
#include "base/quote.h"
#include "frontend/common/deadline.h"
#include "frontend/common/refusals.h"
#include "frontend/common/valid_utf8.h"
#include "frontend/http/request_key.h"

namespace parley::frontend {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace websocket = beast::websocket;
using Error = beast::error_code;

constexpr size_t kMaxReasonBytes = 120;  // a close frame holds 123, with the "..."
constexpr size_t kMaxReadBytes = 256 << 10;
constexpr size_t kMaxWriteBytes = 64 << 10;
constexpr std::chrono::seconds kCloseWait{5};

bool HasToken(std::string_view header, std::string_view token) {
  for (const std::string_view each : absl::StrSplit(header, ',')) {
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(each), token)) return true;
  }
  return false;
}

websocket::close_code CloseCodeOf(const absl::Status& status) {
  if (status.ok()) return websocket::normal;
  if (absl::IsUnavailable(status)) return websocket::try_again_later;
  return HttpStatusOf(status) >= 500 && !absl::IsUnimplemented(status) ? websocket::internal_error
                                                                       : websocket::policy_error;
}

// A Transport as Beast wants it. With TLS hidden, Beast's templates are compiled only once.
// NOLINTBEGIN(readability-identifier-naming): Asio's names
class TransportStream {
 public:
  using executor_type = asio::io_context::executor_type;

  TransportStream(Transport& transport, std::string early)
      : transport_(transport), early_(std::move(early)) {}

  executor_type get_executor() { return transport_.context().get_executor(); }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler handler) {
    const asio::mutable_buffer space = beast::buffers_front(buffers);
    if (early_.empty() && space.size() > 0) {
      transport_.ReadSome({static_cast<char*>(space.data()), space.size()},
                          Completion(std::move(handler)));
      return;
    }
    const size_t size = early_.copy(static_cast<char*>(space.data()), space.size());
    early_.erase(0, size);
    transport_.Post([handler = std::move(handler), size]() mutable { handler(Error(), size); });
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler handler) {
    joined_.resize(std::min(asio::buffer_size(buffers), kMaxWriteBytes));
    asio::buffer_copy(asio::buffer(joined_), buffers);
    transport_.WriteSome(joined_, Completion(std::move(handler)));
  }

  template <typename Handler>
  friend void async_teardown(beast::role_type, TransportStream& stream, Handler handler) {
    stream.transport_.Linger();
    stream.transport_.Post([handler = std::move(handler)]() mutable { handler(Error()); });
  }

  // Linger closes the socket.
  friend void beast_close_socket(TransportStream&) {}

 private:
  template <typename Handler>
  static Transport::Done Completion(Handler handler) {
    return [handler = std::move(handler)](size_t size) mutable {
      handler(size > 0 ? Error() : Error(asio::error::eof), size);
    };
  }

  Transport& transport_;
  std::string early_;
  std::string joined_;
};
// NOLINTEND(readability-identifier-naming)

class SocketConnection final : public WebSocket {
 public:
  SocketConnection(const Caller& upgraded, std::string early,
                   std::shared_ptr<SocketHandler> handler)
      : WebSocket(upgraded, Successor()),
        stream_(*transport(), std::move(early)),
        handler_(std::move(handler)) {}

  void Open(const HttpRequest& request, std::string subprotocol) {
    deadline_ = Deadline(site().clock, transport(), Self(), &SocketConnection::OnDeadline);
    key_ = KeyOf(request);
    summary_ = request.Summary();
    stream_.read_message_max(0);  // OnRead checks the size, and gives the reason when it closes
    stream_.auto_fragment(false);
    stream_.set_option(websocket::stream_base::decorator(
        [subprotocol = std::move(subprotocol)](websocket::response_type& response) {
          response.set(beast::http::field::server, "parley");
          if (subprotocol.empty()) return;
          response.set(beast::http::field::sec_websocket_protocol, subprotocol);
        }));
    beast::http::request<beast::http::empty_body> handshake(beast::http::verb::get, "/", 11);
    handshake.set("Host", "parley");
    handshake.set("Connection", "upgrade");
    handshake.set("Upgrade", "websocket");
    handshake.set("Sec-WebSocket-Version", "13");
    handshake.set("Sec-WebSocket-Key", request.Header("sec-websocket-key"));
    stream_.async_accept(handshake, [self = Self()](Error error) { self->OnAccepted(error); });
  }

  void Send(std::string text) override {
    if (closing_) return;
    SetUnsent(unsent_ += text.size());
    outbox_.push_back(std::move(text));
    Write();
  }

  void Close(const absl::Status& status) override {
    CloseWith(CloseCodeOf(status), status.message());
  }

  void Hold(bool held) override {
    holds_ += held ? 1 : -1;
    if (!held) Post([this] { Advance(); });
  }

 private:
  std::shared_ptr<SocketConnection> Self() {
    return std::static_pointer_cast<SocketConnection>(shared_from_this());
  }

  void OnAccepted(Error error) {
    if (error) return Drop();
    transport()->OnStop([weak = std::weak_ptr(Self())] {
      const auto self = weak.lock();
      if (self == nullptr) return;
      self->stopping_ = true;
      self->Advance();
    });
    deadline_.SetIn(site().limits.idle);
    alive_ = Self();
    Guard([this] { handler_->OnOpen(*this); });
    Advance();
  }

  // Delivers the message that waits, and reads on if there is room.
  void Advance() {
    if (closing_ || holds_ > 0) return;
    if (stopping_) {
      if (unanswered() == 0) CloseWith(websocket::going_away, "the server is shutting down");
      return;
    }
    if (has_message_ && !backlogged()) {
      has_message_ = false;
      deadline_.SetIn(site().limits.idle);
      Guard([this, message = std::exchange(message_, {})]() mutable {
        stream_.got_text() ? handler_->OnText(std::move(message))
                           : handler_->OnBinary(std::move(message));
      });
    }
    if (!has_message_ && !reading_ && !closing_) Read();
  }

  void Read() {
    reading_ = true;
    const size_t filled = message_.size();
    message_.resize(filled + std::min(stream_.read_size_hint(), kMaxReadBytes));
    stream_.async_read_some(
        asio::buffer(message_) + filled,
        [self = Self(), filled](Error error, size_t size) { self->OnRead(error, filled + size); });
  }

  void OnRead(Error error, size_t filled) {
    reading_ = false;
    message_.resize(filled);
    if (error) {
      if (!close_begun_) Drop();
    } else if (filled > site().limits.max_message_bytes) {
      CloseWith(websocket::too_big,
                absl::StrCat("a message has more than ", site().limits.max_message_bytes,
                             " bytes (--max-message-bytes); send smaller ones"));
    } else if (const auto room = MemoryBudget::Shared().AdmitMessage(filled); !room.ok()) {
      Close(room);
    } else {
      has_message_ = stream_.is_message_done();
      Advance();
    }
  }

  void Write() {
    if (writing_ || close_begun_) return;
    if (!outbox_.empty()) {
      writing_ = true;
      stream_.async_write(asio::const_buffer(asio::buffer(outbox_.front())),
                          [self = Self()](Error error, size_t) { self->OnWritten(error); });
    } else if (closing_) {
      close_begun_ = true;
      deadline_.SetIn(stopping_ ? std::chrono::seconds(1) : kCloseWait);
      stream_.async_close(*closing_, [self = Self()](Error) { self->Drop(); });
    }
  }

  void OnWritten(Error error) {
    writing_ = false;
    SetUnsent(unsent_ -= outbox_.front().size());
    outbox_.pop_front();
    if (error) return Drop();
    Write();
    Advance();
  }

  void OnAnswered() override {
    if (!closing_) deadline_.SetIn(site().limits.idle);
    Advance();
  }

  void OnFault(const absl::Status& status) override { Close(status); }

  void OnDeadline() {
    if (close_begun_) {
      transport()->Close();
    } else if (unanswered() > 0 || holds_ > 0) {
      deadline_.SetIn(site().limits.idle);
    } else {
      CloseWith(websocket::going_away, IdleError(site().limits).message());
    }
  }

  void CloseWith(websocket::close_code code, std::string_view reason) {
    if (closing_) return;
    if (code != websocket::normal && code != websocket::going_away) {
      site().refusals.Add({"websocket", absl::StrCat(static_cast<int>(code)), transport()->peer(),
                           key_, summary_, id()});
    }
    closing_.emplace(code, Shorten(ValidUtf8(std::string(reason)), kMaxReasonBytes));
    Lose();
    Write();
  }

  void Drop() {
    if (!closing_) closing_.emplace();
    close_begun_ = true;
    deadline_.Clear();
    Lose();
    writing_ ? transport()->Close() : transport()->Linger();
    alive_.reset();
  }

  websocket::stream<TransportStream, false> stream_;
  const std::shared_ptr<SocketHandler> handler_;
  // Keeps the connection alive while no read or write is running.
  std::shared_ptr<SocketConnection> alive_;
  Deadline deadline_;
  // Of the handshake, for a refusal.
  std::string key_;
  std::string summary_;

  std::string message_;
  bool has_message_ = false;
  bool reading_ = false;
  int holds_ = 0;

  std::deque<std::string> outbox_;
  size_t unsent_ = 0;
  bool writing_ = false;

  bool stopping_ = false;
  std::optional<websocket::close_reason> closing_;
  bool close_begun_ = false;
};

}  // namespace

absl::Status CheckUpgrade(const HttpRequest& request) {
  if (request.method != "GET" || !HasToken(request.Header("upgrade"), "websocket") ||
      !HasToken(request.Header("connection"), "upgrade")) {
    return Invalid("this address is a WebSocket; connect with ws:// or wss://");
  }
  if (request.Header("sec-websocket-version") != "13") {
    return Invalid("Sec-WebSocket-Version must be 13");
  }
  const size_t key_size = request.Header("sec-websocket-key").size();
  if (key_size == 0 || key_size > 24) {
    return Invalid("Sec-WebSocket-Key must be 16 bytes in base64");
  }
  return absl::OkStatus();
}

void OpenWebSocket(const Caller& upgraded, const HttpRequest& request, std::string_view subprotocol,
                   std::string early, std::shared_ptr<SocketHandler> handler) {
  const auto offers = [subprotocol](const auto& field) {
    return field.first == "sec-websocket-protocol" && HasToken(field.second, subprotocol);
  };
  if (std::ranges::none_of(request.headers, offers)) subprotocol = {};
  std::make_shared<SocketConnection>(upgraded, std::move(early), std::move(handler))
      ->Open(request, std::string(subprotocol));
}

}  // namespace parley::frontend
