// A client of any server of Triton's gRPC protocol.
//
//   Client client = Client::Create("localhost:8001").value();
//   InferRequest request("simple");
//   request.inputs = {Input::Of("INPUT0", {1, 16}, a), Input::Of("INPUT1", {1, 16}, b)};
//   StatusOr<Array<int32_t>> sums = client.Infer(request).Values<int32_t>("OUTPUT0");
//
// To read the protobuf messages that some methods return, include parley/client/messages.h.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "parley/client/options.h"
#include "parley/client/request.h"
#include "parley/client/result.h"
#include "parley/client/status.h"
#include "parley/client/stream.h"

namespace google::protobuf {
class MessageLite;
}

namespace inference {
class CudaSharedMemoryStatusResponse;
class LogSettingsResponse;
class ModelConfigResponse;
class ModelMetadataResponse;
class ModelStatisticsResponse;
class RepositoryIndexResponse;
class ServerMetadataResponse;
class SystemSharedMemoryStatusResponse;
class TraceSettingResponse;
}  // namespace inference

namespace parley::client {
namespace internal {
class AsyncCall;
class Core;
}  // namespace internal

// Of one client's inference requests. A request counts once, when its final response comes. The
// times are sums over the completed requests.
struct Statistics {
  uint64_t completed_requests = 0;
  // With an error, or cut off by the end of their stream.
  uint64_t failed_requests = 0;
  // Of the completed requests; an empty final response is not one.
  uint64_t responses = 0;
  // From the start of sending to the final response, and to the first.
  std::chrono::nanoseconds total_time{0};
  std::chrono::nanoseconds first_response_time{0};
  // Spent on encoding requests, and on decoding responses.
  std::chrono::nanoseconds send_time{0};
  std::chrono::nanoseconds receive_time{0};
};

// An asynchronous call. Thread-safe and cheap to copy. Dropping it leaves the call running.
class Call {
 public:
  Call() = default;
  explicit Call(std::shared_ptr<internal::AsyncCall> call) : call_(std::move(call)) {}

  // The callback still runs, with CANCELLED for what had not finished. Never waits.
  void Cancel() const;
  // Only that request of an AsyncInferMulti.
  void Cancel(size_t index) const;
  // Waits until the callback has returned. INTERNAL if it threw; FAILED_PRECONDITION if it could
  // never return, as when this is called from inside it.
  Status Wait() const;

 private:
  std::shared_ptr<internal::AsyncCall> call_;
};

struct LoadOptions {
  // A ModelConfig as JSON, in place of the repository's.
  std::string config;
  // Contents by path, such as "1/model.onnx", in place of the model's folder. A path may also have
  // the protocol's prefix "file:". They need `config`.
  std::map<std::string, std::string> files;
};

// An empty list clears a setting.
using TraceSettings = std::map<std::string, std::vector<std::string>>;
using LogSettings = std::map<std::string, std::variant<bool, uint32_t, std::string>>;

// Thread-safe, except for moving and destruction. Callbacks run on the library's threads, never
// inside a method that you call. They may block, and may use or destroy any client.
class Client {
 public:
  // `address` is HOST:PORT, or any target of gRPC, such as unix:PATH. It does not connect yet.
  static StatusOr<Client> Create(std::string_view address, ClientOptions options = {});

  explicit Client(std::shared_ptr<internal::Core> core);
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  // Cancels its calls and streams, and waits for their callbacks. Inside one of them it does not
  // wait, and the others run by themselves.
  ~Client();

  // Inference. Borrowed data is free when the method returns.

  InferResult Infer(const InferRequest& request, const CallOptions& options = {}) const;
  // The callback runs exactly once, whatever goes wrong.
  Call AsyncInfer(const InferRequest& request, std::function<void(InferResult)> done,
                  const CallOptions& options = {}) const;
  // One result for each request, in their order. They are sent at once, except that the requests
  // of one sequence go one after another.
  std::vector<InferResult> InferMulti(const std::vector<InferRequest>& requests,
                                      const CallOptions& options = {}) const;
  Call AsyncInferMulti(const std::vector<InferRequest>& requests,
                       std::function<void(std::vector<InferResult>)> done,
                       const CallOptions& options = {}) const;
  // Any number may run at once. A server that cannot be reached shows in how the stream ends.
  StatusOr<Stream> StartStream(StreamOptions options = {}) const;

  // Health and metadata. An empty version means the newest.

  StatusOr<bool> IsServerLive(const CallOptions& options = {}) const;
  StatusOr<bool> IsServerReady(const CallOptions& options = {}) const;
  StatusOr<bool> IsModelReady(const std::string& model, const std::string& version = "",
                              const CallOptions& options = {}) const;
  StatusOr<inference::ServerMetadataResponse> ServerMetadata(const CallOptions& options = {}) const;
  StatusOr<inference::ModelMetadataResponse> ModelMetadata(const std::string& model,
                                                           const std::string& version = "",
                                                           const CallOptions& options = {}) const;
  StatusOr<inference::ModelConfigResponse> ModelConfig(const std::string& model,
                                                       const std::string& version = "",
                                                       const CallOptions& options = {}) const;
  // Here an empty model or version means all.
  StatusOr<inference::ModelStatisticsResponse> ModelStatistics(
      const std::string& model = "", const std::string& version = "",
      const CallOptions& options = {}) const;

  // The model repository.

  StatusOr<inference::RepositoryIndexResponse> RepositoryIndex(
      bool only_ready = false, const CallOptions& options = {}) const;
  Status LoadModel(const std::string& model, LoadOptions load = {},
                   const CallOptions& options = {}) const;
  Status UnloadModel(const std::string& model, bool unload_dependents = false,
                     const CallOptions& options = {}) const;

  // Settings. Each returns those now in force. An empty model means the whole server.

  StatusOr<inference::TraceSettingResponse> GetTraceSettings(const std::string& model = "",
                                                             const CallOptions& options = {}) const;
  StatusOr<inference::TraceSettingResponse> UpdateTraceSettings(
      const std::string& model, const TraceSettings& settings,
      const CallOptions& options = {}) const;
  StatusOr<inference::LogSettingsResponse> GetLogSettings(const CallOptions& options = {}) const;
  StatusOr<inference::LogSettingsResponse> UpdateLogSettings(const LogSettings& settings,
                                                             const CallOptions& options = {}) const;

  // Shared memory; see also SharedMemoryRegion. An empty name means all regions of that kind.

  StatusOr<inference::SystemSharedMemoryStatusResponse> SystemSharedMemoryStatus(
      const std::string& name = "", const CallOptions& options = {}) const;
  Status RegisterSystemSharedMemory(const std::string& name, const std::string& key,
                                    size_t byte_size, size_t offset = 0,
                                    const CallOptions& options = {}) const;
  Status UnregisterSystemSharedMemory(const std::string& name,
                                      const CallOptions& options = {}) const;
  StatusOr<inference::CudaSharedMemoryStatusResponse> CudaSharedMemoryStatus(
      const std::string& name = "", const CallOptions& options = {}) const;
  // `ipc_handle` is the bytes of a cudaIpcMemHandle_t.
  Status RegisterCudaSharedMemory(const std::string& name, std::string_view ipc_handle,
                                  int64_t device_id, size_t byte_size,
                                  const CallOptions& options = {}) const;
  Status UnregisterCudaSharedMemory(const std::string& name, const CallOptions& options = {}) const;

  // Any unary method, by its name in the inference service ("ModelConfig") or by its whole path
  // ("/grpc.health.v1.Health/Check").
  Status Invoke(std::string_view method, const google::protobuf::MessageLite& request,
                google::protobuf::MessageLite& response, const CallOptions& options = {}) const;

  Statistics statistics() const;
  const std::string& address() const;
  // Equal for clients that share a channel.
  uint64_t channel_id() const;
  // In the whole process. A channel leaves the pool, and closes, with its last client.
  static size_t PooledChannelCount();

 private:
  friend class Session;
  friend class SharedMemoryRegion;
  friend class SpeechStream;

  // With `on_loss`, the stream outlives its call; see StreamRun.
  StatusOr<Stream> StartStream(StreamOptions options,
                               std::function<void(const Status&)> on_loss) const;

  std::shared_ptr<internal::Core> core_;
};

}  // namespace parley::client
