// The calls that are not inference.
#include <algorithm>
#include <set>
#include <utility>

#include "codec.h"
#include "parley/client/client.h"
#include "parley/client/messages.h"
#include "parley/client/session.h"
#include "parley/client/speech.h"

namespace parley::client {
namespace {

namespace pb = inference;

constexpr int64_t kMaxFixedSamples = 1 << 24;

// `texts` are the request's strings.
template <typename Response>
StatusOr<Response> Ask(const Client& client, std::string_view method,
                       const google::protobuf::MessageLite& request, const CallOptions& options,
                       const std::vector<std::string_view>& texts = {}) {
  for (const std::string_view text : texts) {
    Status status = internal::CheckUtf8("a name or setting given to " + std::string(method), text);
    if (!status.ok()) return status;
  }
  Response response;
  if (Status status = client.Invoke(method, request, response, options); !status.ok())
    return status;
  return response;
}

template <typename Response, typename Request>
StatusOr<Response> AskByName(const Client& client, std::string_view method, const std::string& name,
                             const CallOptions& options) {
  Request request;
  request.set_name(name);
  return Ask<Response>(client, method, request, options, {name});
}

template <typename Response, typename Request>
StatusOr<Response> AskOfModel(const Client& client, std::string_view method,
                              const std::string& model, const std::string& version,
                              const CallOptions& options) {
  Request request;
  request.set_name(model);
  request.set_version(version);
  return Ask<Response>(client, method, request, options, {model, version});
}

template <typename Tensors>
bool HasTensor(const Tensors& tensors, std::string_view name) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [&](const auto& tensor) { return tensor.name() == name; });
}

struct ModelKind {
  std::string name;
  std::string tensors;  // the tensors that such a model has
  bool (*fits)(const pb::ModelMetadataResponse&);
};

// An empty name means the server's only model of that kind.
StatusOr<std::string> FindModelOfKind(const Client& client, const std::string& name,
                                      const ModelKind& kind, const CallOptions& options) {
  std::set<std::string> names = {name};
  if (name.empty()) {
    const auto ready = client.ModelStatistics("", "", options);
    if (!ready.ok()) return ready.status();
    names.clear();
    for (const auto& model : ready->model_stats()) names.insert(model.name());
  }
  std::vector<std::string> found;
  for (const std::string& each : names) {
    const auto metadata = client.ModelMetadata(each, "", options);
    if (!metadata.ok()) return metadata.status();
    if (kind.fits(*metadata)) found.push_back(each);
  }
  if (found.size() == 1) return found.front();
  if (std::count(found.begin(), found.end(), "default") > 0) return std::string("default");
  std::string fault = "the server at " + client.address();
  if (!name.empty()) {
    fault += " has no " + kind.tensors + " in its model " + name + "; name a " + kind.name;
  } else if (found.empty()) {
    fault += " has no " + kind.name;
  } else {
    fault += " has several " + kind.name + "s; name one of";
    for (const std::string& each : found) fault += (each == found.front() ? " " : ", ") + each;
  }
  return Status(StatusCode::kInvalidArgument, fault);
}

}  // namespace

StatusOr<bool> Client::IsServerLive(const CallOptions& options) const {
  const auto reply =
      Ask<pb::ServerLiveResponse>(*this, "ServerLive", pb::ServerLiveRequest(), options);
  return reply.ok() ? StatusOr<bool>(reply->live()) : reply.status();
}

StatusOr<bool> Client::IsServerReady(const CallOptions& options) const {
  const auto reply =
      Ask<pb::ServerReadyResponse>(*this, "ServerReady", pb::ServerReadyRequest(), options);
  return reply.ok() ? StatusOr<bool>(reply->ready()) : reply.status();
}

StatusOr<bool> Client::IsModelReady(const std::string& model, const std::string& version,
                                    const CallOptions& options) const {
  const auto reply = AskOfModel<pb::ModelReadyResponse, pb::ModelReadyRequest>(
      *this, "ModelReady", model, version, options);
  return reply.ok() ? StatusOr<bool>(reply->ready()) : reply.status();
}

StatusOr<pb::ServerMetadataResponse> Client::ServerMetadata(const CallOptions& options) const {
  return Ask<pb::ServerMetadataResponse>(*this, "ServerMetadata", pb::ServerMetadataRequest(),
                                         options);
}

StatusOr<pb::ModelMetadataResponse> Client::ModelMetadata(const std::string& model,
                                                          const std::string& version,
                                                          const CallOptions& options) const {
  return AskOfModel<pb::ModelMetadataResponse, pb::ModelMetadataRequest>(*this, "ModelMetadata",
                                                                         model, version, options);
}

StatusOr<pb::ModelConfigResponse> Client::ModelConfig(const std::string& model,
                                                      const std::string& version,
                                                      const CallOptions& options) const {
  return AskOfModel<pb::ModelConfigResponse, pb::ModelConfigRequest>(*this, "ModelConfig", model,
                                                                     version, options);
}

StatusOr<pb::ModelStatisticsResponse> Client::ModelStatistics(const std::string& model,
                                                              const std::string& version,
                                                              const CallOptions& options) const {
  return AskOfModel<pb::ModelStatisticsResponse, pb::ModelStatisticsRequest>(
      *this, "ModelStatistics", model, version, options);
}

StatusOr<pb::RepositoryIndexResponse> Client::RepositoryIndex(bool only_ready,
                                                              const CallOptions& options) const {
  pb::RepositoryIndexRequest request;
  request.set_ready(only_ready);
  return Ask<pb::RepositoryIndexResponse>(*this, "RepositoryIndex", request, options);
}

Status Client::LoadModel(const std::string& model, LoadOptions load,
                         const CallOptions& options) const {
  pb::RepositoryModelLoadRequest request;
  request.set_model_name(model);
  std::vector<std::string_view> texts = {model, load.config};
  auto& parameters = *request.mutable_parameters();
  if (!load.config.empty()) parameters["config"].set_string_param(load.config);
  for (auto& [path, contents] : load.files) {
    const std::string key = path.compare(0, 5, "file:") == 0 ? path : "file:" + path;
    parameters[key].set_bytes_param(std::move(contents));
    texts.emplace_back(path);
  }
  return Ask<pb::RepositoryModelLoadResponse>(*this, "RepositoryModelLoad", request, options, texts)
      .status();
}

Status Client::UnloadModel(const std::string& model, bool unload_dependents,
                           const CallOptions& options) const {
  pb::RepositoryModelUnloadRequest request;
  request.set_model_name(model);
  if (unload_dependents) (*request.mutable_parameters())["unload_dependents"].set_bool_param(true);
  return Ask<pb::RepositoryModelUnloadResponse>(*this, "RepositoryModelUnload", request, options,
                                                {model})
      .status();
}

StatusOr<pb::TraceSettingResponse> Client::GetTraceSettings(const std::string& model,
                                                            const CallOptions& options) const {
  return UpdateTraceSettings(model, {}, options);
}

StatusOr<pb::TraceSettingResponse> Client::UpdateTraceSettings(const std::string& model,
                                                               const TraceSettings& settings,
                                                               const CallOptions& options) const {
  pb::TraceSettingRequest request;
  request.set_model_name(model);
  std::vector<std::string_view> texts = {model};
  for (const auto& [name, values] : settings) {
    auto& setting = (*request.mutable_settings())[name];
    for (const std::string& value : values) setting.add_value(value);
    texts.emplace_back(name);
    texts.insert(texts.end(), values.begin(), values.end());
  }
  return Ask<pb::TraceSettingResponse>(*this, "TraceSetting", request, options, texts);
}

StatusOr<pb::LogSettingsResponse> Client::GetLogSettings(const CallOptions& options) const {
  return UpdateLogSettings({}, options);
}

StatusOr<pb::LogSettingsResponse> Client::UpdateLogSettings(const LogSettings& settings,
                                                            const CallOptions& options) const {
  pb::LogSettingsRequest request;
  std::vector<std::string_view> texts;
  for (const auto& [name, value] : settings) {
    auto& setting = (*request.mutable_settings())[name];
    texts.emplace_back(name);
    if (const auto* in = std::get_if<bool>(&value)) setting.set_bool_param(*in);
    if (const auto* in = std::get_if<uint32_t>(&value)) setting.set_uint32_param(*in);
    if (const auto* in = std::get_if<std::string>(&value)) {
      setting.set_string_param(*in);
      texts.emplace_back(*in);
    }
  }
  return Ask<pb::LogSettingsResponse>(*this, "LogSettings", request, options, texts);
}

StatusOr<pb::SystemSharedMemoryStatusResponse> Client::SystemSharedMemoryStatus(
    const std::string& name, const CallOptions& options) const {
  return AskByName<pb::SystemSharedMemoryStatusResponse, pb::SystemSharedMemoryStatusRequest>(
      *this, "SystemSharedMemoryStatus", name, options);
}

Status Client::RegisterSystemSharedMemory(const std::string& name, const std::string& key,
                                          size_t byte_size, size_t offset,
                                          const CallOptions& options) const {
  pb::SystemSharedMemoryRegisterRequest request;
  request.set_name(name);
  request.set_key(key);
  request.set_offset(offset);
  request.set_byte_size(byte_size);
  return Ask<pb::SystemSharedMemoryRegisterResponse>(*this, "SystemSharedMemoryRegister", request,
                                                     options, {name, key})
      .status();
}

Status Client::UnregisterSystemSharedMemory(const std::string& name,
                                            const CallOptions& options) const {
  return AskByName<pb::SystemSharedMemoryUnregisterResponse,
                   pb::SystemSharedMemoryUnregisterRequest>(*this, "SystemSharedMemoryUnregister",
                                                            name, options)
      .status();
}

StatusOr<pb::CudaSharedMemoryStatusResponse> Client::CudaSharedMemoryStatus(
    const std::string& name, const CallOptions& options) const {
  return AskByName<pb::CudaSharedMemoryStatusResponse, pb::CudaSharedMemoryStatusRequest>(
      *this, "CudaSharedMemoryStatus", name, options);
}

Status Client::RegisterCudaSharedMemory(const std::string& name, std::string_view ipc_handle,
                                        int64_t device_id, size_t byte_size,
                                        const CallOptions& options) const {
  pb::CudaSharedMemoryRegisterRequest request;
  request.set_name(name);
  request.set_raw_handle(std::string(ipc_handle));
  request.set_device_id(device_id);
  request.set_byte_size(byte_size);
  return Ask<pb::CudaSharedMemoryRegisterResponse>(*this, "CudaSharedMemoryRegister", request,
                                                   options, {name})
      .status();
}

Status Client::UnregisterCudaSharedMemory(const std::string& name,
                                          const CallOptions& options) const {
  return AskByName<pb::CudaSharedMemoryUnregisterResponse, pb::CudaSharedMemoryUnregisterRequest>(
             *this, "CudaSharedMemoryUnregister", name, options)
      .status();
}

StatusOr<SpeechModel> FindSpeechModel(const Client& client, const std::string& name,
                                      const CallOptions& options) {
  // A voice model takes audio too, but it answers.
  const auto is_speech = [](const pb::ModelMetadataResponse& model) {
    return HasTensor(model.inputs(), "WAV_DATA") && !HasTensor(model.outputs(), "text_output");
  };
  const StatusOr<std::string> chosen =
      name.empty()
          ? FindModelOfKind(client, name, {"speech model", "input WAV_DATA", is_speech}, options)
          : name;
  if (!chosen.ok()) return chosen.status();
  const auto metadata = client.ModelMetadata(*chosen, "", options);
  if (!metadata.ok()) return metadata.status();
  SpeechModel model;
  model.name = *chosen;
  for (const auto& output : metadata->outputs()) model.outputs.push_back(output.name());
  bool takes_audio = false;
  for (const auto& input : metadata->inputs()) {
    model.has_sample_count |= input.name() == "WAV_DATA_DIM";
    if (input.name() != "WAV_DATA" || input.shape().empty()) continue;
    const int64_t length = *input.shape().rbegin();
    takes_audio = length <= kMaxFixedSamples;
    model.batched = input.shape_size() > 1;
    model.fixed_samples = std::max<int64_t>(length, 0);
  }
  if (takes_audio) return model;
  return Status(StatusCode::kInvalidArgument, "the server at " + client.address() +
                                                  " has no usable input WAV_DATA in its model " +
                                                  model.name + "; name a speech model");
}

StatusOr<SpeechModel> FindVoiceModel(const Client& client, const std::string& name,
                                     const CallOptions& options) {
  const auto is_voice = [](const pb::ModelMetadataResponse& model) {
    return HasTensor(model.inputs(), "WAV_DATA") && HasTensor(model.outputs(), "text_output");
  };
  const StatusOr<std::string> found = FindModelOfKind(
      client, name, {"voice model", "input WAV_DATA with an output text_output", is_voice},
      options);
  if (!found.ok()) return found.status();
  return FindSpeechModel(client, *found, options);
}

StatusOr<LanguageModel> FindLanguageModel(const Client& client, const std::string& name,
                                          const CallOptions& options) {
  const auto is_language = [](const pb::ModelMetadataResponse& model) {
    return HasTensor(model.inputs(), "text_input");
  };
  const StatusOr<std::string> found =
      FindModelOfKind(client, name, {"language model", "input text_input", is_language}, options);
  if (!found.ok()) return found.status();
  return LanguageModel{*found};
}

}  // namespace parley::client
