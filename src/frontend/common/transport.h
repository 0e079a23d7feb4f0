#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio names it
}  // namespace boost::asio

namespace parley::frontend {

// A client's stream of bytes, with or without TLS. It belongs to one thread, which runs all its
// callbacks, never before the call has returned. Only Post is thread-safe.
class Transport {
 public:
  using Task = absl::AnyInvocable<void() &&>;
  // Gets the number of bytes, which is 0 if the connection has ended.
  using Done = absl::AnyInvocable<void(size_t) &&>;

  virtual ~Transport() = default;

  // One read and one write may run at once. Their buffers are not empty, and outlive them.
  virtual void ReadSome(std::span<char> buffer, Done done) = 0;
  virtual void WriteSome(std::string_view bytes, Done done) = 0;

  // Ends the sending side, and drops what still comes until the client closes, for a few seconds
  // at most. A close with unread bytes could destroy the last response. No write may be running.
  virtual void Linger() = 0;
  virtual void Close() = 0;

  virtual void Post(Task task) = 0;

  // Replaces the task that runs when the server stops. If it has stopped, the task is posted.
  virtual void OnStop(Task task) = 0;

  // The client's IP address.
  virtual std::string peer() const = 0;

  virtual boost::asio::io_context& context() = 0;
};

// Serves a new connection. One that is not `admitted` is only told why.
using Protocol =
    absl::AnyInvocable<void(std::shared_ptr<Transport>, const absl::Status& admitted) const>;

}  // namespace parley::frontend
