// The interface of Triton's C++ gRPC client, on top of parley::client, so that programs written for
// it recompile unchanged. Needs only C++17. See docs/guides/migrate.md.
#pragma once

#include <grpcpp/grpcpp.h>

#include <climits>
#include <map>
#include <queue>

#include "common.h"
#include "grpc_service.grpc.pb.h"
#include "ipc.h"
#include "model_config.pb.h"

namespace triton::client {

using Headers = std::map<std::string, std::string>;

// Paths of PEM files.
struct SslOptions {
  std::string root_certificates;  // empty for the system's
  std::string private_key;
  std::string certificate_chain;
};

struct KeepAliveOptions {
  int keepalive_time_ms = INT_MAX;
  int keepalive_timeout_ms = 20000;
  bool keepalive_permit_without_calls = false;
  int http2_max_pings_without_data = 2;
};

// Thread-safe. A timeout is in microseconds, and 0 means none.
//
// The callbacks of AsyncInfer and AsyncInferMulti run one at a time on the library's threads, and
// so do those of the stream. They may block, and may use the client.
class InferenceServerGrpcClient : public InferenceServerClient {
 public:
  // Neither connects; the first call does.
  static Error Create(std::unique_ptr<InferenceServerGrpcClient>* client, const std::string& url,
                      bool verbose = false, bool use_ssl = false, const SslOptions& ssl = {},
                      const KeepAliveOptions& keepalive = {}, bool use_cached_channel = true);
  static Error Create(std::unique_ptr<InferenceServerGrpcClient>* client, const std::string& url,
                      const grpc::ChannelArguments& arguments, bool verbose = false,
                      bool use_ssl = false, const SslOptions& ssl = {},
                      bool use_cached_channel = true);

  // Cancels the pending calls and waits for their callbacks. An open stream gets 5 s to deliver
  // its requests, and its callback is not run again.
  ~InferenceServerGrpcClient() override;
  InferenceServerGrpcClient(const InferenceServerGrpcClient&) = delete;
  InferenceServerGrpcClient& operator=(const InferenceServerGrpcClient&) = delete;

  Error IsServerLive(bool* live, const Headers& headers = {}, uint64_t timeout_us = 0);
  Error IsServerReady(bool* ready, const Headers& headers = {}, uint64_t timeout_us = 0);
  Error IsModelReady(bool* ready, const std::string& model, const std::string& version = "",
                     const Headers& headers = {}, uint64_t timeout_us = 0);
  Error ServerMetadata(inference::ServerMetadataResponse* metadata, const Headers& headers = {},
                       uint64_t timeout_us = 0);
  Error ModelMetadata(inference::ModelMetadataResponse* metadata, const std::string& model,
                      const std::string& version = "", const Headers& headers = {},
                      uint64_t timeout_us = 0);
  Error ModelConfig(inference::ModelConfigResponse* config, const std::string& model,
                    const std::string& version = "", const Headers& headers = {},
                    uint64_t timeout_us = 0);
  Error ModelInferenceStatistics(inference::ModelStatisticsResponse* statistics,
                                 const std::string& model = "", const std::string& version = "",
                                 const Headers& headers = {}, uint64_t timeout_us = 0);

  Error ModelRepositoryIndex(inference::RepositoryIndexResponse* index, const Headers& headers = {},
                             uint64_t timeout_us = 0);
  // `config` is JSON. A key of `files` is like "file:1/model.onnx".
  Error LoadModel(const std::string& model, const Headers& headers = {},
                  const std::string& config = "",
                  const std::map<std::string, std::vector<char>>& files = {},
                  uint64_t timeout_us = 0);
  Error UnloadModel(const std::string& model, const Headers& headers = {}, uint64_t timeout_us = 0);

  // An empty `model` means the global settings. An empty list of values clears a setting.
  Error UpdateTraceSettings(inference::TraceSettingResponse* result, const std::string& model = "",
                            const std::map<std::string, std::vector<std::string>>& settings = {},
                            const Headers& headers = {}, uint64_t timeout_us = 0);
  Error GetTraceSettings(inference::TraceSettingResponse* settings, const std::string& model = "",
                         const Headers& headers = {}, uint64_t timeout_us = 0);

  // For a status or to unregister, an empty `region` means all.
  Error SystemSharedMemoryStatus(inference::SystemSharedMemoryStatusResponse* status,
                                 const std::string& region = "", const Headers& headers = {},
                                 uint64_t timeout_us = 0);
  Error RegisterSystemSharedMemory(const std::string& region, const std::string& key,
                                   size_t byte_size, size_t offset = 0, const Headers& headers = {},
                                   uint64_t timeout_us = 0);
  Error UnregisterSystemSharedMemory(const std::string& region = "", const Headers& headers = {},
                                     uint64_t timeout_us = 0);
  Error CudaSharedMemoryStatus(inference::CudaSharedMemoryStatusResponse* status,
                               const std::string& region = "", const Headers& headers = {},
                               uint64_t timeout_us = 0);
  // Inline, so that one build of the library serves programs with and without CUDA.
  Error RegisterCudaSharedMemory(const std::string& region, const cudaIpcMemHandle_t& handle,
                                 size_t device_id, size_t byte_size, const Headers& headers = {},
                                 uint64_t timeout_us = 0) {
    return RegisterCudaHandle(region, {reinterpret_cast<const char*>(&handle), sizeof(handle)},
                              device_id, byte_size, headers, timeout_us);
  }
  Error UnregisterCudaSharedMemory(const std::string& region = "", const Headers& headers = {},
                                   uint64_t timeout_us = 0);

  // Gives a result even if it fails.
  Error Infer(InferResult** result, const InferOptions& options,
              const std::vector<InferInput*>& inputs,
              const std::vector<const InferRequestedOutput*>& outputs = {},
              const Headers& headers = {},
              grpc_compression_algorithm compression = GRPC_COMPRESS_NONE);
  // Runs `callback` once, unless it returns an error.
  Error AsyncInfer(OnCompleteFn callback, const InferOptions& options,
                   const std::vector<InferInput*>& inputs,
                   const std::vector<const InferRequestedOutput*>& outputs = {},
                   const Headers& headers = {},
                   grpc_compression_algorithm compression = GRPC_COMPRESS_NONE,
                   CallContext** context = nullptr);

  // One request for each element of `inputs`. `options` has as many elements or one for all, and
  // `outputs` may also have none. InferMulti sends them one after another, and appends their
  // results up to the first failure's. AsyncInferMulti sends them all at once.
  Error InferMulti(std::vector<InferResult*>* results, const std::vector<InferOptions>& options,
                   const std::vector<std::vector<InferInput*>>& inputs,
                   const std::vector<std::vector<const InferRequestedOutput*>>& outputs = {},
                   const Headers& headers = {},
                   grpc_compression_algorithm compression = GRPC_COMPRESS_NONE);
  Error AsyncInferMulti(OnMultiCompleteFn callback, const std::vector<InferOptions>& options,
                        const std::vector<std::vector<InferInput*>>& inputs,
                        const std::vector<std::vector<const InferRequestedOutput*>>& outputs = {},
                        const Headers& headers = {},
                        grpc_compression_algorithm compression = GRPC_COMPRESS_NONE,
                        std::vector<CallContext*>* contexts = nullptr);

  // One stream at a time. If it ends badly, `callback` gets a last result with the reason.
  Error StartStream(OnCompleteFn callback, bool enable_stats = true, uint32_t timeout_us = 0,
                    const Headers& headers = {},
                    grpc_compression_algorithm compression = GRPC_COMPRESS_NONE);
  Error AsyncStreamInfer(const InferOptions& options, const std::vector<InferInput*>& inputs,
                         const std::vector<const InferRequestedOutput*>& outputs = {});
  // Waits for the stream's last callback, unless that is where it is called from.
  Error StopStream(bool cancel_requests = false);

  Error ClientInferStat(InferStat* stat) const override;
  size_t GetNumCachedChannels() const;

 private:
  explicit InferenceServerGrpcClient(std::unique_ptr<parley::client::compat::Session> session);

  static Error Open(std::unique_ptr<InferenceServerGrpcClient>* client, const std::string& url,
                    const KeepAliveOptions* keepalive, const grpc::ChannelArguments* arguments,
                    const SslOptions* ssl, bool verbose, bool use_cached_channel);

  Error RegisterCudaHandle(const std::string& region, const std::string& handle, size_t device_id,
                           size_t byte_size, const Headers& headers, uint64_t timeout_us);

  // Owned. A unique_ptr may be null already while the last callbacks use the client.
  parley::client::compat::Session* const session_;
};

}  // namespace triton::client
