// What a Client, its calls and its streams share.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_set>

#include "dispatcher.h"
#include "parley/client/client.h"
#include "transport.h"

namespace parley::client::internal {

// A call or a stream.
class Operation {
 public:
  virtual ~Operation() = default;
  // Makes the operation end with that status. Never waits.
  virtual void Abort(const Status& reason) = 0;
  // Treats the connection to the server as lost.
  virtual void Disconnect(const Status& reason) { Abort(reason); }
};

// Thread-safe.
class Core : public std::enable_shared_from_this<Core> {
 public:
  using Timer = std::function<void(std::chrono::microseconds delay, Task task)>;

  Core(std::string address, ClientOptions options, std::shared_ptr<Transport> transport,
       Timer timer = PostAfter);

  const std::string& address() const { return address_; }
  const ClientOptions& options() const { return options_; }
  uint64_t channel_id() const { return channel_id_; }
  // The secret by which the server knows this client's sequences, on any call and connection.
  const std::string& token() const { return token_; }

  // `timeout`, if not 0, replaces that of the options. An error once the client is closed.
  StatusOr<std::shared_ptr<UnaryCall>> NewUnaryCall(std::string method, const CallOptions& options,
                                                    std::chrono::microseconds timeout = {});
  StatusOr<std::shared_ptr<StreamCall>> NewStreamCall(const CallOptions& options);
  StatusOr<Message> RunUnaryCall(std::string method, const Message& request,
                                 const CallOptions& options,
                                 std::chrono::microseconds timeout = {});
  // Another core on the same channel, which is closed separately.
  std::shared_ptr<Core> Sibling();

  // Close aborts the operation, and waits for its Remove. If it is too late, Add aborts it.
  void Add(const std::shared_ptr<Operation>& operation);
  void Remove(const std::shared_ptr<Operation>& operation);
  void Close();

  std::shared_ptr<Strand> NewStrand() const { return std::make_shared<Strand>(group_); }
  std::shared_ptr<Strand> StrandForCall() const { return serial_ ? serial_ : NewStrand(); }

  void RunAfter(std::chrono::microseconds delay, Task task) const {
    timer_(delay, std::move(task));
  }

  // Reserves room under max_pending_requests.
  Status Reserve(size_t requests);
  void Release(size_t requests) { pending_requests_ -= requests; }

  // Runs the user's code. If it throws, reports that and returns it.
  template <typename Callback>
  Status RunCallback(const Callback& callback) const {
    try {
      callback();
      return {};
    } catch (const std::exception& error) {
      return ReportThrow(error.what());
    } catch (...) {
      return ReportThrow("something that is no std::exception");
    }
  }

  void Record(const Statistics& more);
  Statistics statistics() const;

 private:
  StatusOr<CallSettings> Settle(const CallOptions& options,
                                std::chrono::microseconds timeout) const;
  std::shared_ptr<Transport> transport() const;
  Status ReportThrow(std::string_view what) const;
  void TellAll(void (Operation::*tell)(const Status&), const Status& reason);
  void ProbeLater();
  void Probe();

  const std::string address_;
  const ClientOptions options_;
  const uint64_t channel_id_;
  const std::string token_;
  const Timer timer_;
  const std::shared_ptr<const void> group_ = std::make_shared<char>();
  const std::shared_ptr<Strand> serial_ = options_.serial_callbacks ? NewStrand() : nullptr;
  std::atomic<size_t> pending_requests_ = 0;

  mutable std::mutex mutex_;  // guards the rest
  std::condition_variable emptied_;
  std::shared_ptr<Transport> transport_;  // null once closed
  std::unordered_set<std::shared_ptr<Operation>> operations_;
  std::weak_ptr<UnaryCall> probe_;
  bool probing_ = false;
  Statistics statistics_;
};

inline constexpr const char* kTokenHeader = "parley-client";

std::string Lowered(std::string text);

// The header's value, or null.
const std::string* FindHeader(const CallOptions& options, std::string_view lower_case_name);

// gRPC aborts the process on a header that it cannot send.
Status CheckCallOptions(const CallOptions& options);

}  // namespace parley::client::internal
