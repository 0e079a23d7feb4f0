#include "frontend/http/network.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <condition_variable>
#include <deque>
#include <limits>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "frontend/common/address.h"
#include "frontend/http/socket_transport.h"

namespace parley::frontend {
namespace {

using asio::ip::tcp;
using Error = boost::system::error_code;

// Up to this many connections past the limit are told so. Further ones are just closed.
constexpr size_t kMaxRefused = 256;

struct Loop {
  void Run() {
    while (!context.stopped()) {
      try {
        context.run();
      } catch (const std::exception& error) {
        LogError(absl::StrCat("a connection failed: ", error.what()));
      }
    }
  }

  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> busy{context.get_executor()};
  std::thread thread{&Loop::Run, this};
};

struct Listener {
  asio::basic_socket_acceptor<tcp, asio::io_context::executor_type> acceptor;
  Protocol protocol;
  std::unique_ptr<asio::ssl::context> tls;
};

// IPv4 first, which is where clients of "localhost" look.
std::vector<asio::ip::address> Resolve(std::string_view host) {
  asio::io_context context;
  Error error;
  std::vector<asio::ip::address> addresses;
  host = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): no flags are 0
  for (const auto& entry : tcp::resolver(context).resolve(host, "", {}, error)) {
    addresses.push_back(entry.endpoint().address());
  }
  std::ranges::stable_partition(addresses, &asio::ip::address::is_v4);
  return addresses;
}

absl::StatusOr<std::unique_ptr<asio::ssl::context>> MakeTls(const TlsOptions& options) {
  if (!options.on()) return nullptr;
  PARLEY_ASSIGN_OR_RETURN(const TlsKeys keys, ReadTlsKeys(options));
  try {
    auto tls = std::make_unique<asio::ssl::context>(asio::ssl::context::tls_server);
    SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
    SSL_CTX_set_options(tls->native_handle(), SSL_OP_NO_RENEGOTIATION);
    tls->use_certificate_chain(asio::buffer(keys.certificate_chain));
    tls->use_private_key(asio::buffer(keys.private_key), asio::ssl::context::pem);
    if (options.mutual) {
      tls->add_certificate_authority(asio::buffer(keys.root_certificates));
      tls->set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
      // Without a session id context, OpenSSL refuses a client that resumes its session.
      constexpr std::array<unsigned char, 6> kName = {'p', 'a', 'r', 'l', 'e', 'y'};
      SSL_CTX_set_session_id_context(tls->native_handle(), kName.data(), kName.size());
    }
    return tls;
  } catch (const boost::system::system_error& error) {
    return Invalid(options.certificate_chain, " cannot be used for TLS: ", error.what());
  }
}

// A client that vanishes is noticed within a minute.
void SetSocketOptions(Socket& socket, Clock::Duration timeout) {
  const auto set = [&](int level, int name, int value) {
    setsockopt(socket.native_handle(), level, name, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
  // No probes go out while sent bytes are unacknowledged. This also ends a connection whose client
  // reads nothing, so it must not be shorter than the limit on that.
  set(IPPROTO_TCP, TCP_USER_TIMEOUT,
      static_cast<int>(std::clamp<int64_t>(timeout / std::chrono::milliseconds(1), 60'000,
                                           std::numeric_limits<int>::max())));
}

class AsioNetwork final : public Network {
 public:
  explicit AsioNetwork(const NetworkOptions& options)
      : options_(options), loops_(options.threads) {}

  ~AsioNetwork() override {
    Stop({});
    for (Loop& loop : loops_) {
      loop.context.stop();
      loop.thread.join();
    }
  }

  absl::StatusOr<std::string> Listen(const Port& port, Protocol protocol) override {
    PARLEY_ASSIGN_OR_RETURN(auto tls, MakeTls(port.tls));
    const auto listener = std::make_shared<Listener>(
        decltype(Listener::acceptor)(loops_.front().context), std::move(protocol), std::move(tls));
    const std::vector<asio::ip::address> addresses = Resolve(port.host);
    auto failure = absl::UnavailableError(CannotListen(port.host, port.number, port.flag));
    if (addresses.empty()) return failure;
    try {
      listener->acceptor = {loops_.front().context, tcp::endpoint(addresses.front(), port.number)};
    } catch (const boost::system::system_error&) {
      return failure;
    }
    std::string address = HostAndPort(port.host, listener->acceptor.local_endpoint().port());
    listeners_.push_back(listener);
    asio::post(loops_.front().context, [this, listener] { Accept(listener); });
    return address;
  }

  void Stop(std::chrono::milliseconds grace) override {
    for (const auto& listener : listeners_) {
      asio::post(loops_.front().context, [listener] { listener->acceptor.close(); });
    }
    if (TellAllAndWait(&SocketTransport::Stop, grace)) return;
    // A model may still be finishing a run for one of them.
    TellAllAndWait(&SocketTransport::Close, std::chrono::hours(24));
  }

 private:
  void Accept(const std::shared_ptr<Listener>& listener) {
    listener->acceptor.async_accept(loops_[next_loop_++ % loops_.size()].context,
                                    [this, listener](Error error, Socket socket) {
                                      if (!listener->acceptor.is_open()) return;
                                      if (error) return AcceptLater(listener, error);
                                      Accept(listener);
                                      Admit(listener, std::move(socket));
                                    });
  }

  // Most likely there are no descriptors left, which trying again at once would not change.
  void AcceptLater(const std::shared_ptr<Listener>& listener, Error error) {
    if (std::exchange(latest_error_, error) != error) {
      LogWarning(absl::StrCat("cannot accept a connection: ", error.message()));
    }
    auto timer = std::make_shared<asio::steady_timer>(loops_.front().context,
                                                      std::chrono::milliseconds(100));
    timer->async_wait([this, listener, timer](Error) { Accept(listener); });
  }

  void Admit(const std::shared_ptr<Listener>& listener, Socket socket) {
    SetSocketOptions(socket, options_.timeout);
    const std::shared_ptr<SocketTransport> transport(
        new SocketTransport(std::move(socket), options_.timeout),
        [this](SocketTransport* ended) { Remove(ended); });
    const size_t most = options_.max_connections;
    absl::Status admitted;
    {
      const std::lock_guard lock(mutex_);
      if (stopping_ || open_.size() >= most + kMaxRefused) return;
      if (admitted_ >= most) {
        admitted = absl::UnavailableError(absl::StrCat(
            "the server has ", most, " connections open (--max-connections); try again later"));
      }
      open_[transport.get()] = {transport, admitted.ok()};
      admitted_ += admitted.ok() ? 1 : 0;
    }
    transport->Post([transport, listener, admitted] {
      transport->Open(listener->tls.get(),
                      [transport, listener, admitted] { listener->protocol(transport, admitted); });
    });
  }

  // The entry goes last, so that no socket outlives its loop.
  void Remove(SocketTransport* ended) {
    const std::lock_guard lock(mutex_);
    const auto entry = open_.extract(ended);
    if (entry && entry.mapped().admitted) --admitted_;
    delete ended;
    if (open_.empty()) emptied_.notify_all();
  }

  // True if no connection is left.
  bool TellAllAndWait(void (SocketTransport::*tell)(), std::chrono::milliseconds limit) {
    std::vector<std::weak_ptr<SocketTransport>> all;
    std::unique_lock lock(mutex_);
    stopping_ = true;
    all.reserve(open_.size());
    for (const auto& [key, entry] : open_) all.push_back(entry.transport);
    lock.unlock();
    for (const auto& weak : all) {
      if (const auto each = weak.lock()) each->Post([each, tell] { (*each.*tell)(); });
    }
    lock.lock();
    return emptied_.wait_for(lock, limit, [this] { return open_.empty(); });
  }

  struct Entry {
    std::weak_ptr<SocketTransport> transport;
    bool admitted = false;
  };

  const NetworkOptions options_;

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::map<const SocketTransport*, Entry> open_;  // guarded by mutex_
  size_t admitted_ = 0;                           // guarded by mutex_
  bool stopping_ = false;                         // guarded by mutex_

  std::deque<Loop> loops_;
  std::vector<std::shared_ptr<Listener>> listeners_;
  // The first loop accepts, and it alone uses these.
  size_t next_loop_ = 0;
  Error latest_error_;
};

}  // namespace

std::unique_ptr<Network> Network::Start(const NetworkOptions& options) {
  return std::make_unique<AsioNetwork>(options);
}

bool IsLoopback(const std::string& host) {
  const std::vector<asio::ip::address> addresses = Resolve(host);
  return !addresses.empty() && std::ranges::all_of(addresses, &asio::ip::address::is_loopback);
}

}  // namespace parley::frontend
