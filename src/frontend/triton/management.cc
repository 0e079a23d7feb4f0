// The calls about the repository, shared memory, traces and the log.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <mutex>
#include <utility>

#include "base/errors.h"
#include "base/log.h"
#include "base/quote.h"
#include "frontend/triton/texts.h"
#include "frontend/triton/typed_query.h"
#include "grpc_service.pb.h"

namespace parley::frontend {
namespace {

namespace pb = inference;
using serving::Service;

using RegionKind = serving::SharedMemory::Kind;

absl::Status CheckRepositoryName(const std::string& name) {
  if (name.empty()) return absl::OkStatus();
  return absl::UnimplementedError("repositories have no names; leave repository_name empty");
}

absl::Status RepositoryIndex(const Service& server, const pb::RepositoryIndexRequest& in,
                             pb::RepositoryIndexResponse& out) {
  PARLEY_RETURN_IF_ERROR(CheckRepositoryName(in.repository_name()));
  PARLEY_ASSIGN_OR_RETURN(const auto rows, server.control.Index());
  for (const serving::IndexRow& row : rows) {
    if (in.ready() && row.state != "READY") continue;
    auto& model = *out.add_models();
    model.set_name(AsUtf8(row.name));
    model.set_version(row.version);
    model.set_state(row.state);
    if (!row.reason.empty()) model.set_reason(ErrorText(row.reason));
  }
  return absl::OkStatus();
}

// Counts the fields before parsing, since a load may be large.
template <typename Message>
absl::Status ParseLoadOrUnload(std::string_view request, Message& message) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(request.data()),
                                            static_cast<int>(request.size()));
  for (int fields = 0; const uint32_t tag = in.ReadTag(); ++fields) {
    if (fields == kMaxLoadFields) return Invalid("the request has more than ", fields, " fields");
    if (!google::protobuf::internal::WireFormatLite::SkipField(&in, tag)) break;
  }
  PARLEY_RETURN_IF_ERROR(ParseQuery(request, message));
  return CheckRepositoryName(message.repository_name());
}

absl::StatusOr<serving::LoadRequest> ReadLoad(std::string_view request) {
  pb::RepositoryModelLoadRequest in;
  PARLEY_RETURN_IF_ERROR(ParseLoadOrUnload(request, in));
  serving::LoadRequest load{.name = in.model_name()};
  for (auto& [key, value] : *in.mutable_parameters()) {
    if (key == "config" && value.has_string_param()) {
      load.config_json = std::move(*value.mutable_string_param());
    } else if (key.starts_with("file:") && value.has_bytes_param()) {
      load.files[key.substr(key.find(':') + 1)] = std::move(*value.mutable_bytes_param());
    } else {
      return Invalid("the parameter ", Quote(key),
                     " is unknown or of the wrong type; a load takes config, a string, and "
                     "file:PATH, bytes");
    }
  }
  return load;
}

absl::StatusOr<std::string> ReadUnload(std::string_view request) {
  pb::RepositoryModelUnloadRequest in;
  PARLEY_RETURN_IF_ERROR(ParseLoadOrUnload(request, in));
  for (const auto& [key, value] : in.parameters()) {
    // No model loads another, so there are no dependents.
    if (key == "unload_dependents" && value.has_bool_param()) continue;
    return Invalid("the parameter ", Quote(key),
                   " is unknown or of the wrong type; an unload takes unload_dependents, a bool");
  }
  return in.model_name();
}

template <auto kRead, auto kRun>
void LoadOrUnload(const Service& server, std::string_view request, Answer answer) {
  auto read = kRead(request);
  if (!read.ok()) return std::move(answer)(read.status());
  (server.control.*kRun)(
      *std::move(read), [answer = std::move(answer)](absl::Status status) mutable {
        std::move(answer)(status.ok() ? absl::StatusOr<std::string>("") : status);
      });
}

absl::Status SystemStatus(const Service& server, const pb::SystemSharedMemoryStatusRequest& in,
                          pb::SystemSharedMemoryStatusResponse& out) {
  PARLEY_ASSIGN_OR_RETURN(const auto regions,
                          server.shared_memory.List(in.name(), RegionKind::kSystem));
  for (const serving::SharedRegion& region : regions) {
    auto& status = (*out.mutable_regions())[region.name];
    status.set_name(region.name);
    status.set_key(region.key);
    status.set_offset(region.offset);
    status.set_byte_size(region.size);
  }
  return absl::OkStatus();
}

absl::Status SystemRegister(const Service& server, const pb::SystemSharedMemoryRegisterRequest& in,
                            pb::SystemSharedMemoryRegisterResponse&) {
  return server.shared_memory.Register({in.name(), in.key(), in.offset(), in.byte_size()});
}

absl::Status SystemUnregister(const Service& server,
                              const pb::SystemSharedMemoryUnregisterRequest& in,
                              pb::SystemSharedMemoryUnregisterResponse&) {
  return server.shared_memory.Unregister(in.name(), RegionKind::kSystem);
}

// Clients list or clear all CUDA regions as a matter of routine, so that works on any server.
absl::Status CudaStatus(const Service& server, const pb::CudaSharedMemoryStatusRequest& in,
                        pb::CudaSharedMemoryStatusResponse& out) {
  if (!in.name().empty()) PARLEY_RETURN_IF_ERROR(server.shared_memory.CheckHasCuda());
  PARLEY_ASSIGN_OR_RETURN(const auto regions,
                          server.shared_memory.List(in.name(), RegionKind::kCuda));
  for (const serving::SharedRegion& region : regions) {
    auto& status = (*out.mutable_regions())[region.name];
    status.set_name(region.name);
    status.set_device_id(*region.gpu);
    status.set_byte_size(region.size);
  }
  return absl::OkStatus();
}

absl::Status CudaUnregister(const Service& server, const pb::CudaSharedMemoryUnregisterRequest& in,
                            pb::CudaSharedMemoryUnregisterResponse&) {
  serving::SharedMemory& memory = server.shared_memory;
  if (in.name().empty() && !memory.CheckAllowed().ok()) return absl::OkStatus();
  if (!in.name().empty()) PARLEY_RETURN_IF_ERROR(memory.CheckHasCuda());
  return memory.Unregister(in.name(), RegionKind::kCuda);
}

absl::Status CudaRegister(const Service& server, const pb::CudaSharedMemoryRegisterRequest& in,
                          pb::CudaSharedMemoryRegisterResponse&) {
  if (!std::in_range<int>(in.device_id()))
    return Invalid("device_id ", in.device_id(), " is no GPU's");
  return server.shared_memory.Register(
      {in.name(), in.raw_handle(), 0, in.byte_size(), static_cast<int>(in.device_id())});
}

absl::Status TraceSetting(const Service& server, const pb::TraceSettingRequest& in,
                          pb::TraceSettingResponse& out) {
  std::string name;
  if (!in.model_name().empty()) {
    const auto model = server.models.Find(in.model_name(), "");
    if (!model.ok()) return Invalid(model.status().message());
    name = (*model)->spec().name;
  }
  serving::TraceSettingTexts changes;
  for (const auto& [key, list] : in.settings()) {
    changes[key].assign(list.value().begin(), list.value().end());
  }
  PARLEY_ASSIGN_OR_RETURN(const auto settings, server.tracer.Update(name, changes));
  for (const auto& [key, texts] : settings) {
    for (const std::string& text : texts) (*out.mutable_settings())[key].add_value(AsUtf8(text));
  }
  return absl::OkStatus();
}

// A setting without a value is left as it is.
absl::Status ChangeLog(const std::string& key, const pb::LogSettingsRequest::SettingValue& value,
                       parley::LogSettings& settings) {
  if (value.parameter_choice_case() == 0) return absl::OkStatus();
  if (key == "log_file") {
    return absl::UnimplementedError("log_file cannot be set; the log goes to standard error");
  }
  if (key == "log_info" && value.has_bool_param()) {
    settings.info = value.bool_param();
  } else if (key == "log_warning" && value.has_bool_param()) {
    settings.warning = value.bool_param();
  } else if (key == "log_error" && value.has_bool_param()) {
    settings.error = value.bool_param();
  } else if (key == "log_verbose_level" && value.has_uint32_param()) {
    settings.verbose_level = value.uint32_param();
  } else if (key == "log_format" &&
             (value.string_param() == "default" || value.string_param() == "ISO8601")) {
    settings.utc = value.string_param() == "ISO8601";
  } else {
    return Invalid("the log setting ", Quote(key),
                   " is unknown or has a wrong value; log_info, log_warning and log_error take a "
                   "bool, log_verbose_level a uint32, and log_format default or ISO8601");
  }
  return absl::OkStatus();
}

absl::Status LogSettings(const Service&, const pb::LogSettingsRequest& in,
                         pb::LogSettingsResponse& out) {
  static std::mutex mutex;  // so that two changes do not undo each other
  const std::lock_guard lock(mutex);
  parley::LogSettings settings = GetLogSettings();
  for (const auto& [key, value] : in.settings()) {
    PARLEY_RETURN_IF_ERROR(ChangeLog(key, value, settings));
  }
  SetLogSettings(settings);
  auto& values = *out.mutable_settings();
  values["log_file"].set_string_param("");
  values["log_info"].set_bool_param(settings.info);
  values["log_warning"].set_bool_param(settings.warning);
  values["log_error"].set_bool_param(settings.error);
  values["log_verbose_level"].set_uint32_param(settings.verbose_level);
  values["log_format"].set_string_param(settings.utc ? "ISO8601" : "default");
  return absl::OkStatus();
}

constexpr NamedQuery kQueries[] = {
    {"RepositoryIndex", Typed<RepositoryIndex>},
    {"RepositoryModelLoad", LoadOrUnload<ReadLoad, &serving::ModelControl::Load>},
    {"RepositoryModelUnload", LoadOrUnload<ReadUnload, &serving::ModelControl::Unload>},
    {"SystemSharedMemoryStatus", Typed<SystemStatus>},
    {"SystemSharedMemoryRegister", Typed<SystemRegister>},
    {"SystemSharedMemoryUnregister", Typed<SystemUnregister>},
    {"CudaSharedMemoryStatus", Typed<CudaStatus>},
    {"CudaSharedMemoryRegister", Typed<CudaRegister>},
    {"CudaSharedMemoryUnregister", Typed<CudaUnregister>},
    {"TraceSetting", Typed<TraceSetting>},
    {"LogSettings", Typed<LogSettings>},
};

}  // namespace

std::span<const NamedQuery> ManagementQueries() { return kQueries; }

}  // namespace parley::frontend
