// Health, metadata, configs and statistics.
#include "frontend/kserve/message_json.h"
#include "frontend/kserve/query.h"
#include "frontend/kserve/routes.h"
#include "grpc_service.pb.h"

namespace parley::frontend::kserve {
namespace {

namespace pb = inference;

// For any request without fields, since all of those serialize as this one.
absl::Status ReadNothing(const HttpRequest&, JsonView, pb::ServerLiveRequest&) {
  return absl::OkStatus();
}

template <typename Message>
absl::Status ReadModel(const HttpRequest& http, JsonView, Message& message) {
  message.set_name(http.Capture("model"));
  message.set_version(http.Capture("version"));
  return absl::OkStatus();
}

Body WriteLive(const pb::ServerLiveResponse&) { return ""; }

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

// Outside Triton's protocol, a server that is not ready answers 503.
Body WriteHealth(const pb::ServerReadyResponse& message) {
  const Body ready = WriteReady(message);
  if (ready.ok()) return R"({"status":"ok"})";
  return absl::UnavailableError(ready.status().message());
}

Body WriteConfig(const pb::ModelConfigResponse& message) { return MessageJson(message.config()); }

Body WriteStatistics(const pb::ModelStatisticsResponse& message) {
  return MessageJson(message, Unset::kZeros);
}

}  // namespace

void AddDescriptionRoutes(Router& router) {
  router.Add("GET", "/health", Query("ServerReady", ReadNothing, WriteHealth), Access::kAnyone);
  router.Add("GET", "/v2/health/live", Query("ServerLive", ReadNothing, WriteLive),
             Access::kAnyone);
  router.Add("GET", "/v2/health/ready",
             Query("ServerReady", ReadNothing, WriteReady<pb::ServerReadyResponse>),
             Access::kAnyone);
  router.Add("GET", "/v2",
             Query("ServerMetadata", ReadNothing, WriteWhole<pb::ServerMetadataResponse>));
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

}  // namespace parley::frontend::kserve
