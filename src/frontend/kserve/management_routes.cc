// The repository, the log, traces and shared memory.
#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/errors.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "frontend/kserve/json_tensors.h"
#include "frontend/kserve/message_json.h"
#include "frontend/kserve/query.h"
#include "frontend/kserve/routes.h"
#include "frontend/triton/queries.h"
#include "frontend/triton/typed_query.h"
#include "grpc_service.pb.h"
#include "json/text.h"

namespace parley::frontend::kserve {
namespace {

namespace pb = inference;
using Kind = JsonView::Kind;

// Requests, from the path and the body.

template <typename Message>
absl::Status ReadRegion(const HttpRequest& http, JsonView, Message& message) {
  message.set_name(http.Capture("region"));
  return absl::OkStatus();
}

absl::Status ReadIndex(const HttpRequest&, JsonView body, pb::RepositoryIndexRequest& message) {
  const JsonView ready = body["ready"];
  message.set_ready(ready.text() == "true");
  return ready.CheckIfGiven(Kind::kBool, "ready");
}

// The call itself refuses a parameter that is unknown or of the wrong type.
template <typename Message>
absl::Status ReadLoadOrUnload(const HttpRequest& http, JsonView body, Message& message) {
  message.set_model_name(http.Capture("model"));
  const JsonView parameters = body["parameters"];
  PARLEY_RETURN_IF_ERROR(parameters.CheckIfGiven(Kind::kObject, "parameters"));
  return parameters.ForEachMember([&](const std::string& key, JsonView value) -> absl::Status {
    if (message.parameters_size() == kMaxLoadFields) {
      return Invalid("the request has more than ", kMaxLoadFields, " parameters");
    }
    pb::ModelRepositoryParameter& parameter = (*message.mutable_parameters())[key];
    if (key.starts_with("file:")) {
      PARLEY_ASSIGN_OR_RETURN(*parameter.mutable_bytes_param(), ReadBase64(value, Quote(key)));
    } else if (value.is(Kind::kBool)) {
      parameter.set_bool_param(value.text() == "true");
    } else if (value.is(Kind::kString) || value.is(Kind::kObject)) {
      parameter.set_string_param(value.String());
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<uint64_t> ReadSize(JsonView body, std::string_view key) {
  const JsonView value = body[key];
  if (const auto size = NumberIn<uint64_t>(value.text())) return *size;
  return value.Refuse(key, "an integer from 0 up");
}

absl::Status ReadSystemRegion(const HttpRequest& http, JsonView body,
                              pb::SystemSharedMemoryRegisterRequest& message) {
  message.set_name(http.Capture("region"));
  const JsonView key = body["key"];
  if (!key.is(Kind::kString)) return key.Refuse("key", "the name of a shared memory object");
  message.set_key(key.String());
  PARLEY_ASSIGN_OR_RETURN(const uint64_t size, ReadSize(body, "byte_size"));
  message.set_byte_size(size);
  if (body["offset"].is(Kind::kNull)) return absl::OkStatus();
  PARLEY_ASSIGN_OR_RETURN(const uint64_t offset, ReadSize(body, "offset"));
  message.set_offset(offset);
  return absl::OkStatus();
}

absl::Status ReadCudaRegion(const HttpRequest& http, JsonView body,
                            pb::CudaSharedMemoryRegisterRequest& message) {
  message.set_name(http.Capture("region"));
  PARLEY_ASSIGN_OR_RETURN(*message.mutable_raw_handle(),
                          ReadBase64(body["raw_handle"]["b64"], "the b64 of raw_handle"));
  PARLEY_ASSIGN_OR_RETURN(const uint64_t size, ReadSize(body, "byte_size"));
  message.set_byte_size(size);
  PARLEY_ASSIGN_OR_RETURN(const uint64_t device, ReadSize(body, "device_id"));
  message.set_device_id(static_cast<int64_t>(device));
  return absl::OkStatus();
}

// Null clears a setting.
absl::Status ReadTrace(const HttpRequest& http, JsonView body, pb::TraceSettingRequest& message) {
  message.set_model_name(http.Capture("model"));
  return body.ForEachMember([&](const std::string& key, JsonView value) {
    auto& texts = (*message.mutable_settings())[key];
    return value.ForEachLeaf([&](JsonView leaf) {
      if (!leaf.is(Kind::kNull)) texts.add_value(leaf.String());
      return absl::OkStatus();
    });
  });
}

absl::Status ReadLog(const HttpRequest&, JsonView body, pb::LogSettingsRequest& message) {
  return body.ForEachMember([&](const std::string& key, JsonView value) {
    auto& setting = (*message.mutable_settings())[key];
    if (value.is(Kind::kBool)) {
      setting.set_bool_param(value.text() == "true");
    } else if (const auto number = NumberIn<uint32_t>(value.text())) {
      setting.set_uint32_param(*number);
    } else if (!value.is(Kind::kNull)) {
      setting.set_string_param(value.String());
    }
    return absl::OkStatus();
  });
}

// Responses.

// For any response without fields, since all of those parse as this one.
Body WriteNothing(const pb::RepositoryModelLoadResponse&) { return ""; }

template <typename Map, typename Write>
std::string ObjectOf(const Map& map, Write write) {
  std::map<std::string, std::string> members;
  for (const auto& [key, value] : map) members[JsonString(key)] = write(key, value);
  return absl::StrCat("{", absl::StrJoin(members, ",", absl::PairFormatter(":")), "}");
}

Body WriteIndex(const pb::RepositoryIndexResponse& message) {
  return JsonObjects(message.models(), [](const auto& model) {
    const auto unless_empty = [](const char* key, const std::string& text) {
      return text.empty() ? "" : absl::StrCat(",\"", key, "\":", JsonString(text));
    };
    return absl::StrCat(
        R"("name":)", JsonString(model.name()), unless_empty("version", model.version()),
        unless_empty("state", model.state()), unless_empty("reason", model.reason()));
  });
}

template <typename Message>
Body WriteRegions(const Message& message) {
  std::vector<std::string> rows;
  for (const auto& [name, region] : message.regions()) rows.push_back(MessageJson(region));
  std::ranges::sort(rows);
  return absl::StrCat("[", absl::StrJoin(rows, ","), "]");
}

Body WriteTrace(const pb::TraceSettingResponse& message) {
  return ObjectOf(message.settings(), [](const std::string& key, const auto& setting) {
    if (key != "trace_level") return JsonString(absl::StrJoin(setting.value(), ","));
    return JsonStrings(std::vector(setting.value().begin(), setting.value().end()));
  });
}

Body WriteLog(const pb::LogSettingsResponse& message) {
  return ObjectOf(message.settings(), [](const std::string&, const auto& setting) -> std::string {
    if (setting.has_bool_param()) return setting.bool_param() ? "true" : "false";
    if (setting.has_uint32_param()) return absl::StrCat(setting.uint32_param());
    return JsonString(setting.string_param());
  });
}

}  // namespace

void AddManagementRoutes(Router& router) {
  const auto add = [&](const char* method, const std::string& path, const Query& query) {
    router.Add(method, path, query, AccessFor(query.method()));
  };
  add("POST", "/v2/repository/index", {"RepositoryIndex", ReadIndex, WriteIndex});
  add("POST", "/v2/repository/models/{model}/load",
      {"RepositoryModelLoad", ReadLoadOrUnload<pb::RepositoryModelLoadRequest>, WriteNothing});
  add("POST", "/v2/repository/models/{model}/unload",
      {"RepositoryModelUnload", ReadLoadOrUnload<pb::RepositoryModelUnloadRequest>, WriteNothing});
  for (const char* method : {"GET", "POST"}) {
    add(method, "/v2/logging", {"LogSettings", ReadLog, WriteLog});
    add(method, "/v2/trace/setting", {"TraceSetting", ReadTrace, WriteTrace});
    add(method, "/v2/models/{model}/trace/setting", {"TraceSetting", ReadTrace, WriteTrace});
  }

  const std::string system = "/v2/systemsharedmemory";
  const std::string cuda = "/v2/cudasharedmemory";
  add("POST", system + "/region/{region}/register",
      {"SystemSharedMemoryRegister", ReadSystemRegion, WriteNothing});
  add("POST", cuda + "/region/{region}/register",
      {"CudaSharedMemoryRegister", ReadCudaRegion, WriteNothing});
  for (const std::string region : {"", "/region/{region}"}) {
    add("GET", system + region + "/status",
        {"SystemSharedMemoryStatus", ReadRegion<pb::SystemSharedMemoryStatusRequest>,
         WriteRegions<pb::SystemSharedMemoryStatusResponse>});
    add("GET", cuda + region + "/status",
        {"CudaSharedMemoryStatus", ReadRegion<pb::CudaSharedMemoryStatusRequest>,
         WriteRegions<pb::CudaSharedMemoryStatusResponse>});
    add("POST", system + region + "/unregister",
        {"SystemSharedMemoryUnregister", ReadRegion<pb::SystemSharedMemoryUnregisterRequest>,
         WriteNothing});
    add("POST", cuda + region + "/unregister",
        {"CudaSharedMemoryUnregister", ReadRegion<pb::CudaSharedMemoryUnregisterRequest>,
         WriteNothing});
  }
}

}  // namespace parley::frontend::kserve
