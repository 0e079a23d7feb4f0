// All routes but inference. Each makes the message of the gRPC call that does the same, and writes
// that call's answer as Triton's JSON.
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/utf8.h"
#include "frontend/kserve/json_tensors.h"
#include "frontend/kserve/message_json.h"
#include "frontend/kserve/routes.h"
#include "frontend/triton/typed_query.h"
#include "grpc_service.pb.h"
#include "serving/errors.h"
#include "serving/json.h"
#include "serving/quote.h"

namespace parley::frontend::kserve {
namespace {

namespace pb = inference;
using serving::Invalid;
using serving::Quote;
using Kind = JsonView::Kind;

// Requests, from the path and the body.

template <typename Message>
absl::Status ReadNothing(const HttpRequest&, JsonView, Message&) {
  return absl::OkStatus();
}

template <typename Message>
absl::Status ReadModel(const HttpRequest& http, JsonView, Message& message) {
  message.set_name(http.Capture("model"));
  message.set_version(http.Capture("version"));
  return absl::OkStatus();
}

template <typename Message>
absl::Status ReadRegion(const HttpRequest& http, JsonView, Message& message) {
  message.set_name(http.Capture("region"));
  return absl::OkStatus();
}

absl::Status ReadIndex(const HttpRequest&, JsonView body, pb::RepositoryIndexRequest& message) {
  const JsonView ready = body["ready"];
  message.set_ready(ready.text() == "true");
  if (ready.is(Kind::kBool) || ready.is(Kind::kNull)) return absl::OkStatus();
  return ready.Refuse("ready", "true or false");
}

// A load or an unload. The call itself refuses a parameter that is unknown or of the wrong type.
template <typename Message>
absl::Status ReadOrder(const HttpRequest& http, JsonView body, Message& message) {
  message.set_model_name(http.Capture("model"));
  const JsonView parameters = body["parameters"];
  if (!parameters.is(Kind::kObject) && !parameters.is(Kind::kNull)) {
    return parameters.Refuse("parameters", "an object");
  }
  return parameters.ForEachMember([&](const std::string& key, JsonView value) -> absl::Status {
    if (message.parameters_size() == kMaxOrderFields) {
      return Invalid("the request has more than ", kMaxOrderFields, " parameters");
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

using Body = absl::StatusOr<std::string>;

std::string Quoted(std::string_view text) {
  std::string json;
  serving::AppendJsonString(text, json);
  return json;
}

std::string ListOf(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ","), "]");
}

template <typename Map, typename Write>
std::string ObjectOf(const Map& map, Write write) {
  std::map<std::string, std::string> members;
  for (const auto& [key, value] : map) members[Quoted(key)] = write(key, value);
  return absl::StrCat("{", absl::StrJoin(members, ",", absl::PairFormatter(":")), "}");
}

// What every message without fields parses as.
using NoFields = pb::RepositoryModelLoadResponse;

Body WriteNothing(const NoFields&) { return ""; }

template <typename Message>
Body WriteWhole(const Message& message) {
  return MessageJson(message);
}

// The error names no model, since anyone may ask.
template <typename Message>
Body WriteReady(const Message& message) {
  if (message.ready()) return "";
  return absl::FailedPreconditionError("not ready; the repository's index tells why");
}

Body WriteConfig(const pb::ModelConfigResponse& message) { return MessageJson(message.config()); }

Body WriteStatistics(const pb::ModelStatisticsResponse& message) {
  return MessageJson(message, Unset::kZeros);
}

Body WriteIndex(const pb::RepositoryIndexResponse& message) {
  std::vector<std::string> rows;
  for (const auto& model : message.models()) {
    std::string& row = rows.emplace_back(R"({"name":)" + Quoted(model.name()));
    const auto add = [&](const char* key, const std::string& text) {
      if (!text.empty()) absl::StrAppend(&row, ",\"", key, "\":", Quoted(text));
    };
    add("version", model.version());
    add("state", model.state());
    add("reason", model.reason());
    row += '}';
  }
  return ListOf(rows);
}

template <typename Message>
Body WriteRegions(const Message& message) {
  std::vector<std::string> rows;
  for (const auto& [name, region] : message.regions()) rows.push_back(MessageJson(region));
  std::ranges::sort(rows);
  return ListOf(rows);
}

Body WriteTrace(const pb::TraceSettingResponse& message) {
  return ObjectOf(message.settings(), [](const std::string& key, const auto& setting) {
    if (key != "trace_level") return Quoted(absl::StrJoin(setting.value(), ","));
    std::vector<std::string> levels;
    for (const std::string& level : setting.value()) levels.push_back(Quoted(level));
    return ListOf(levels);
  });
}

Body WriteLog(const pb::LogSettingsResponse& message) {
  return ObjectOf(message.settings(), [](const std::string&, const auto& setting) -> std::string {
    if (setting.has_bool_param()) return setting.bool_param() ? "true" : "false";
    if (setting.has_uint32_param()) return absl::StrCat(setting.uint32_param());
    return Quoted(setting.string_param());
  });
}

// A call, with its messages serialized.
struct Query {
  template <typename In, typename Out>
  Query(std::string_view name, absl::Status (*read_in)(const HttpRequest&, JsonView, In&),
        Body (*write_out)(const Out&))
      : method(name),
        read([read_in](const HttpRequest& http, JsonView body) -> Body {
          In in;
          PARLEY_RETURN_IF_ERROR(read_in(http, body, in));
          return in.SerializeAsString();
        }),
        write([write_out](std::string_view answer) -> Body {
          Out out;
          PARLEY_RETURN_IF_ERROR(ParseQuery(answer, out));
          return write_out(out);
        }) {}

  // Unless it returns an error, it ends the exchange later. From any thread.
  absl::Status Ask(const Exchange& exchange, std::string_view body) const {
    for (const auto& [name, segment] : exchange->request().captures) {
      if (!IsUtf8(segment)) return Invalid("the ", name, " in the path is not UTF-8");
    }
    if (body.size() > kMaxQueryBytes && method != "RepositoryModelLoad") {
      return Invalid("the body has more than ", kMaxQueryBytes, " bytes");
    }
    if (body.empty() || exchange->request().method != "POST") body = "{}";
    PARLEY_ASSIGN_OR_RETURN(const JsonView json, JsonView::ParseObject(body));
    PARLEY_ASSIGN_OR_RETURN(const std::string request, read(exchange->request(), json));
    AnswerQuery(
        method, request, exchange->service(), [write = write, exchange](const Body& answer) {
          exchange->Post([exchange, text = answer.ok() ? write(*answer) : answer]() mutable {
            text.ok() ? exchange->Respond({.body = *std::move(text)})
                      : exchange->Fail(text.status());
          });
        });
    return absl::OkStatus();
  }

  void operator()(const Exchange& exchange) const {
    exchange->ReadBody([this, exchange](std::string body) {
      const auto report = [exchange](const absl::Status& status) {
        if (!status.ok()) exchange->Fail(status);
      };
      // The index reads the repositories' folders.
      if (body.size() <= kMaxQuickJsonBytes && method != "RepositoryIndex") {
        return report(Ask(exchange, body));
      }
      exchange->RunAside([this, exchange, body = std::move(body)] { return Ask(exchange, body); },
                         report);
    });
  }

  std::string_view method;
  std::function<Body(const HttpRequest&, JsonView)> read;
  std::function<Body(std::string_view)> write;
};

void AddDescriptions(Router& router) {
  router.Add("GET", "/v2/health/live",
             Query("ServerLive", ReadNothing<pb::ServerLiveRequest>, WriteNothing),
             Access::kAnyone);
  router.Add("GET", "/v2/health/ready",
             Query("ServerReady", ReadNothing<pb::ServerReadyRequest>,
                   WriteReady<pb::ServerReadyResponse>),
             Access::kAnyone);
  router.Add("GET", "/v2",
             Query("ServerMetadata", ReadNothing<pb::ServerMetadataRequest>,
                   WriteWhole<pb::ServerMetadataResponse>));
  const Query statistics("ModelStatistics", ReadModel<pb::ModelStatisticsRequest>, WriteStatistics);
  router.Add("GET", "/v2/models/stats", statistics);
  for (const std::string model : kModelPaths) {
    router.Add("GET", model,
               Query("ModelMetadata", ReadModel<pb::ModelMetadataRequest>,
                     WriteWhole<pb::ModelMetadataResponse>));
    router.Add(
        "GET", model + "/ready",
        Query("ModelReady", ReadModel<pb::ModelReadyRequest>, WriteReady<pb::ModelReadyResponse>),
        Access::kAnyone);
    router.Add("GET", model + "/config",
               Query("ModelConfig", ReadModel<pb::ModelConfigRequest>, WriteConfig));
    router.Add("GET", model + "/stats", statistics);
  }
}

void AddManagement(Router& router) {
  const auto add = [&](const char* method, const std::string& path, const Query& query) {
    router.Add(method, path, query, Access::kManage);
  };
  add("POST", "/v2/repository/index", {"RepositoryIndex", ReadIndex, WriteIndex});
  add("POST", "/v2/repository/models/{model}/load",
      {"RepositoryModelLoad", ReadOrder<pb::RepositoryModelLoadRequest>, WriteNothing});
  add("POST", "/v2/repository/models/{model}/unload",
      {"RepositoryModelUnload", ReadOrder<pb::RepositoryModelUnloadRequest>, WriteNothing});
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

}  // namespace

void AddQueryRoutes(Router& router) {
  AddDescriptions(router);
  AddManagement(router);
}

}  // namespace parley::frontend::kserve
