// Private to network.cc, since Asio is slow to compile.
#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "base/clock.h"
#include "frontend/common/deadline.h"
#include "frontend/common/transport.h"

namespace parley::frontend {

namespace asio = boost::asio;

// Bound to its context's type, which spares each operation a polymorphic executor.
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

class SocketTransport final : public Transport,
                              public std::enable_shared_from_this<SocketTransport> {
 public:
  SocketTransport(Socket socket, Clock::Duration timeout)
      : context_(socket.get_executor().context()), socket_(std::move(socket)), timeout_(timeout) {
    // Read now, since a socket that was reset no longer tells.
    Error ignored;
    peer_ = socket_.remote_endpoint(ignored).address();
  }

  // Calls `ready` after the TLS handshake, unless that fails. `tls` may be null.
  void Open(asio::ssl::context* tls, Task ready) {
    const auto self = shared_from_this();
    deadline_ = Deadline(Clock::System(), self, self, &SocketTransport::Close);
    if (tls == nullptr) return std::move(ready)();
    deadline_.SetIn(timeout_);
    on_stop_ = [this] { Close(); };
    tls_.emplace(socket_, *tls);
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [self, ready = std::move(ready)](Error error) mutable {
                            self->deadline_.Clear();
                            if (!error) std::move(ready)();
                          });
  }

  void ReadSome(std::span<char> buffer, Done done) override {
    if (lingering_) {
      Post([done = std::move(done)]() mutable { std::move(done)(0); });
      return;
    }
    reading_ = true;
    auto on_read = [self = shared_from_this(), done = std::move(done)](Error, size_t size) mutable {
      self->reading_ = false;
      if (self->lingering_) self->ShutDown();
      std::move(done)(self->lingering_ ? 0 : size);
    };
    const asio::mutable_buffer space(buffer.data(), buffer.size());
    if (tls_) {
      tls_->async_read_some(space, std::move(on_read));
    } else {
      socket_.async_read_some(space, std::move(on_read));
    }
  }

  void WriteSome(std::string_view bytes, Done done) override {
    if (!lingering_) deadline_.SetIn(timeout_);
    auto on_written = [self = shared_from_this(), done = std::move(done)](Error,
                                                                          size_t size) mutable {
      if (!self->lingering_) self->deadline_.Clear();
      std::move(done)(size);
    };
    const asio::const_buffer data(bytes.data(), bytes.size());
    if (tls_) {
      tls_->async_write_some(data, std::move(on_written));
    } else {
      socket_.async_write_some(data, std::move(on_written));
    }
  }

  void Linger() override {
    if (std::exchange(lingering_, true)) return;
    deadline_.SetIn(stopping_ ? kLingerAtStop : kLinger);
    on_stop_ = [this] { deadline_.SetIn(kLingerAtStop); };
    if (reading_) {
      Error ignored;
      std::ignore = socket_.cancel(ignored);
    } else {
      ShutDown();
    }
  }

  void Close() override {
    Error ignored;
    std::ignore = socket_.close(ignored);
  }

  void Post(Task task) override {
    asio::post(context_, [task = std::move(task)]() mutable { std::move(task)(); });
  }

  void OnStop(Task task) override {
    if (stopping_) {
      Post(std::move(task));
    } else {
      on_stop_ = std::move(task);
    }
  }

  std::string peer() const override { return peer_.to_string(); }

  asio::io_context& context() override { return context_; }

  void Stop() {
    stopping_ = true;
    if (on_stop_) std::exchange(on_stop_, nullptr)();
  }

 private:
  using Error = boost::system::error_code;

  static constexpr std::chrono::milliseconds kLinger{10'000};
  static constexpr std::chrono::milliseconds kLingerAtStop{200};

  void ShutDown() {
    if (!tls_) return Drain();
    // Makes OpenSSL send close_notify without waiting for the client's.
    SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    tls_->async_shutdown([self = shared_from_this()](Error) { self->Drain(); });
  }

  void Drain() {
    // A thread's connections share this buffer, since its bytes are discarded.
    thread_local std::array<char, 64 << 10> unwanted;
    Error ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    socket_.async_read_some(asio::buffer(unwanted),
                            [self = shared_from_this()](Error error, size_t) {
                              if (error) {
                                self->Close();
                              } else {
                                self->Drain();
                              }
                            });
  }

  asio::io_context& context_;
  Socket socket_;
  asio::ip::address peer_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  const Clock::Duration timeout_;
  Deadline deadline_;
  Task on_stop_;
  bool reading_ = false;
  bool lingering_ = false;
  bool stopping_ = false;
};

}  // namespace parley::frontend
