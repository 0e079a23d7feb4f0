#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "convert.h"
#include "parley/client/client.h"

namespace parley::client::compat {

// The inference calls and the one stream of an InferenceServerGrpcClient, which documents them.
// Thread-safe.
class Session {
 public:
  using OnResult = tc::InferenceServerClient::OnCompleteFn;
  using OnResults = tc::InferenceServerClient::OnMultiCompleteFn;

  Session(Client client, bool verbose) : verbose_(verbose), client_(std::move(client)) {}
  ~Session();

  const Client& client() const { return client_; }
  bool verbose() const { return verbose_; }

  tc::Error Infer(tc::InferResult** result, const StatusOr<InferRequest>& request,
                  const CallOptions& options) const;
  tc::Error InferMulti(std::vector<tc::InferResult*>* results,
                       const StatusOr<std::vector<InferRequest>>& requests,
                       const CallOptions& options) const;
  tc::Error AsyncInfer(OnResult callback, const StatusOr<InferRequest>& request,
                       const CallOptions& options, tc::CallContext** context) const;
  tc::Error AsyncInferMulti(OnResults callback, const StatusOr<std::vector<InferRequest>>& requests,
                            const CallOptions& options,
                            std::vector<tc::CallContext*>* contexts) const;

  tc::Error StartStream(OnResult callback, bool statistics, CallOptions options);
  tc::Error Send(const StatusOr<InferRequest>& request);
  void StopStream(bool cancel);

 private:
  struct OpenStream;

  std::shared_ptr<OpenStream> stream();

  const bool verbose_;
  const std::shared_ptr<std::atomic<bool>> closing_ = std::make_shared<std::atomic<bool>>(false);
  std::mutex mutex_;
  std::shared_ptr<OpenStream> stream_;  // guarded by mutex_
  // Last, since its destruction runs callbacks, which may use the rest.
  Client client_;
};

}  // namespace parley::client::compat
