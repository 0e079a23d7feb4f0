// Only forwards, since its header is slow to compile.
#include "grpc_client.h"

#include "session.h"

namespace triton::client {
namespace {

namespace pc = parley::client;
using pc::compat::Session;
using pc::compat::ToCallOptions;
using pc::compat::ToError;
using pc::compat::ToRequest;
using pc::compat::ToRequests;

std::string Describe(bool answer) { return answer ? "true" : "false"; }
std::string Describe(const google::protobuf::Message& answer) { return answer.DebugString(); }

template <typename T>
Error Store(const Session& session, pc::StatusOr<T> answer, T* place) {
  *place = answer.ok() ? std::move(*answer) : T();
  if (answer.ok() && session.verbose()) std::cout << Describe(*place) + '\n' << std::flush;
  return ToError(answer.status());
}

pc::CallOptions InferCallOptions(const Headers& headers, grpc_compression_algorithm compression,
                                 uint64_t timeout_us = 0) {
  return ToCallOptions(headers, timeout_us, static_cast<pc::Compression>(compression));
}

}  // namespace

using Self = InferenceServerGrpcClient;

InferenceServerGrpcClient::InferenceServerGrpcClient(std::unique_ptr<Session> session)
    : session_(session.release()) {}

InferenceServerGrpcClient::~InferenceServerGrpcClient() { delete session_; }

Error Self::Open(std::unique_ptr<Self>* client, const std::string& url,
                 const KeepAliveOptions* keepalive, const grpc::ChannelArguments* arguments,
                 const SslOptions* ssl, bool verbose, bool use_cached_channel) {
  pc::ClientOptions options;
  options.serial_callbacks = true;
  options.use_channel_pool = use_cached_channel;
  if (keepalive != nullptr) {
    options.keepalive = {std::chrono::milliseconds(keepalive->keepalive_time_ms),
                         std::chrono::milliseconds(keepalive->keepalive_timeout_ms),
                         keepalive->keepalive_permit_without_calls,
                         keepalive->http2_max_pings_without_data};
  }
  if (arguments != nullptr) {
    options.grpc_channel_arguments = std::make_shared<grpc::ChannelArguments>(*arguments);
  }
  if (ssl != nullptr) {
    options.tls = pc::TlsOptions();
    options.tls->root_certificates_file = ssl->root_certificates;
    options.tls->private_key_file = ssl->private_key;
    options.tls->certificate_chain_file = ssl->certificate_chain;
  }
  pc::StatusOr<pc::Client> made = pc::Client::Create(url, std::move(options));
  if (!made.ok()) return ToError(made.status());
  client->reset(new Self(std::make_unique<Session>(*std::move(made), verbose)));
  return Error();
}

Error Self::Create(std::unique_ptr<Self>* client, const std::string& url, bool verbose,
                   bool use_ssl, const SslOptions& ssl, const KeepAliveOptions& keepalive,
                   bool use_cached_channel) {
  return Open(client, url, &keepalive, nullptr, use_ssl ? &ssl : nullptr, verbose,
              use_cached_channel);
}

Error Self::Create(std::unique_ptr<Self>* client, const std::string& url,
                   const grpc::ChannelArguments& arguments, bool verbose, bool use_ssl,
                   const SslOptions& ssl, bool use_cached_channel) {
  return Open(client, url, nullptr, &arguments, use_ssl ? &ssl : nullptr, verbose,
              use_cached_channel);
}

Error Self::IsServerLive(bool* live, const Headers& headers, uint64_t timeout_us) {
  return Store(*session_, session_->client().IsServerLive(ToCallOptions(headers, timeout_us)),
               live);
}

Error Self::IsServerReady(bool* ready, const Headers& headers, uint64_t timeout_us) {
  return Store(*session_, session_->client().IsServerReady(ToCallOptions(headers, timeout_us)),
               ready);
}

Error Self::IsModelReady(bool* ready, const std::string& model, const std::string& version,
                         const Headers& headers, uint64_t timeout_us) {
  return Store(*session_,
               session_->client().IsModelReady(model, version, ToCallOptions(headers, timeout_us)),
               ready);
}

Error Self::ServerMetadata(inference::ServerMetadataResponse* metadata, const Headers& headers,
                           uint64_t timeout_us) {
  return Store(*session_, session_->client().ServerMetadata(ToCallOptions(headers, timeout_us)),
               metadata);
}

Error Self::ModelMetadata(inference::ModelMetadataResponse* metadata, const std::string& model,
                          const std::string& version, const Headers& headers, uint64_t timeout_us) {
  return Store(*session_,
               session_->client().ModelMetadata(model, version, ToCallOptions(headers, timeout_us)),
               metadata);
}

Error Self::ModelConfig(inference::ModelConfigResponse* config, const std::string& model,
                        const std::string& version, const Headers& headers, uint64_t timeout_us) {
  return Store(*session_,
               session_->client().ModelConfig(model, version, ToCallOptions(headers, timeout_us)),
               config);
}

Error Self::ModelInferenceStatistics(inference::ModelStatisticsResponse* statistics,
                                     const std::string& model, const std::string& version,
                                     const Headers& headers, uint64_t timeout_us) {
  return Store(
      *session_,
      session_->client().ModelStatistics(model, version, ToCallOptions(headers, timeout_us)),
      statistics);
}

Error Self::ModelRepositoryIndex(inference::RepositoryIndexResponse* index, const Headers& headers,
                                 uint64_t timeout_us) {
  return Store(*session_,
               session_->client().RepositoryIndex(false, ToCallOptions(headers, timeout_us)),
               index);
}

Error Self::LoadModel(const std::string& model, const Headers& headers, const std::string& config,
                      const std::map<std::string, std::vector<char>>& files, uint64_t timeout_us) {
  pc::LoadOptions load;
  load.config = config;
  for (const auto& [path, bytes] : files) load.files[path].assign(bytes.begin(), bytes.end());
  return ToError(
      session_->client().LoadModel(model, std::move(load), ToCallOptions(headers, timeout_us)));
}

Error Self::UnloadModel(const std::string& model, const Headers& headers, uint64_t timeout_us) {
  return ToError(session_->client().UnloadModel(model, false, ToCallOptions(headers, timeout_us)));
}

Error Self::UpdateTraceSettings(inference::TraceSettingResponse* result, const std::string& model,
                                const std::map<std::string, std::vector<std::string>>& settings,
                                const Headers& headers, uint64_t timeout_us) {
  return Store(
      *session_,
      session_->client().UpdateTraceSettings(model, settings, ToCallOptions(headers, timeout_us)),
      result);
}

Error Self::GetTraceSettings(inference::TraceSettingResponse* settings, const std::string& model,
                             const Headers& headers, uint64_t timeout_us) {
  return Store(*session_,
               session_->client().GetTraceSettings(model, ToCallOptions(headers, timeout_us)),
               settings);
}

Error Self::SystemSharedMemoryStatus(inference::SystemSharedMemoryStatusResponse* status,
                                     const std::string& region, const Headers& headers,
                                     uint64_t timeout_us) {
  return Store(
      *session_,
      session_->client().SystemSharedMemoryStatus(region, ToCallOptions(headers, timeout_us)),
      status);
}

Error Self::RegisterSystemSharedMemory(const std::string& region, const std::string& key,
                                       size_t byte_size, size_t offset, const Headers& headers,
                                       uint64_t timeout_us) {
  return ToError(session_->client().RegisterSystemSharedMemory(region, key, byte_size, offset,
                                                               ToCallOptions(headers, timeout_us)));
}

Error Self::UnregisterSystemSharedMemory(const std::string& region, const Headers& headers,
                                         uint64_t timeout_us) {
  return ToError(
      session_->client().UnregisterSystemSharedMemory(region, ToCallOptions(headers, timeout_us)));
}

Error Self::CudaSharedMemoryStatus(inference::CudaSharedMemoryStatusResponse* status,
                                   const std::string& region, const Headers& headers,
                                   uint64_t timeout_us) {
  return Store(
      *session_,
      session_->client().CudaSharedMemoryStatus(region, ToCallOptions(headers, timeout_us)),
      status);
}

Error Self::RegisterCudaHandle(const std::string& region, const std::string& handle,
                               size_t device_id, size_t byte_size, const Headers& headers,
                               uint64_t timeout_us) {
  return ToError(
      session_->client().RegisterCudaSharedMemory(region, handle, static_cast<int64_t>(device_id),
                                                  byte_size, ToCallOptions(headers, timeout_us)));
}

Error Self::UnregisterCudaSharedMemory(const std::string& region, const Headers& headers,
                                       uint64_t timeout_us) {
  return ToError(
      session_->client().UnregisterCudaSharedMemory(region, ToCallOptions(headers, timeout_us)));
}

Error Self::Infer(InferResult** result, const InferOptions& options,
                  const std::vector<InferInput*>& inputs,
                  const std::vector<const InferRequestedOutput*>& outputs, const Headers& headers,
                  grpc_compression_algorithm compression) {
  return session_->Infer(result, ToRequest(options, inputs, outputs),
                         InferCallOptions(headers, compression));
}

Error Self::AsyncInfer(OnCompleteFn callback, const InferOptions& options,
                       const std::vector<InferInput*>& inputs,
                       const std::vector<const InferRequestedOutput*>& outputs,
                       const Headers& headers, grpc_compression_algorithm compression,
                       CallContext** context) {
  return session_->AsyncInfer(std::move(callback), ToRequest(options, inputs, outputs),
                              InferCallOptions(headers, compression), context);
}

Error Self::InferMulti(std::vector<InferResult*>* results, const std::vector<InferOptions>& options,
                       const std::vector<std::vector<InferInput*>>& inputs,
                       const std::vector<std::vector<const InferRequestedOutput*>>& outputs,
                       const Headers& headers, grpc_compression_algorithm compression) {
  return session_->InferMulti(results, ToRequests(options, inputs, outputs),
                              InferCallOptions(headers, compression));
}

Error Self::AsyncInferMulti(OnMultiCompleteFn callback, const std::vector<InferOptions>& options,
                            const std::vector<std::vector<InferInput*>>& inputs,
                            const std::vector<std::vector<const InferRequestedOutput*>>& outputs,
                            const Headers& headers, grpc_compression_algorithm compression,
                            std::vector<CallContext*>* contexts) {
  return session_->AsyncInferMulti(std::move(callback), ToRequests(options, inputs, outputs),
                                   InferCallOptions(headers, compression), contexts);
}

Error Self::StartStream(OnCompleteFn callback, bool enable_stats, uint32_t timeout_us,
                        const Headers& headers, grpc_compression_algorithm compression) {
  return session_->StartStream(std::move(callback), enable_stats,
                               InferCallOptions(headers, compression, timeout_us));
}

Error Self::AsyncStreamInfer(const InferOptions& options, const std::vector<InferInput*>& inputs,
                             const std::vector<const InferRequestedOutput*>& outputs) {
  return session_->Send(ToRequest(options, inputs, outputs));
}

Error Self::StopStream(bool cancel_requests) {
  session_->StopStream(cancel_requests);
  return Error();
}

Error Self::ClientInferStat(InferStat* stat) const {
  const pc::Statistics statistics = session_->client().statistics();
  stat->completed_request_count = statistics.completed_requests;
  stat->cumulative_total_request_time_ns = statistics.total_time.count();
  stat->cumulative_send_time_ns = statistics.send_time.count();
  stat->cumulative_receive_time_ns = statistics.receive_time.count();
  return Error();
}

size_t Self::GetNumCachedChannels() const { return pc::Client::PooledChannelCount(); }

}  // namespace triton::client
