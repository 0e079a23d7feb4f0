#include "frontend/triton/queries.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "frontend/triton/typed_query.h"
#include "grpc_service.pb.h"
#include "serving/config/effective_config.h"

namespace parley::frontend {
namespace {

namespace pb = inference;
using serving::ModelHandle;
using serving::ModelSpec;
using serving::Service;
using serving::Statistics;
using serving::TensorSpec;

constexpr std::string_view kHealthCheck = "/grpc.health.v1.Health/Check";

absl::Status ServerLive(const Service&, const pb::ServerLiveRequest&, pb::ServerLiveResponse& out) {
  out.set_live(true);
  return absl::OkStatus();
}

absl::Status ServerReady(const Service& server, const pb::ServerReadyRequest&,
                         pb::ServerReadyResponse& out) {
  out.set_ready(server.ready());
  return absl::OkStatus();
}

absl::Status ModelReady(const Service& server, const pb::ModelReadyRequest& in,
                        pb::ModelReadyResponse& out) {
  out.set_ready(server.models.Find(in.name(), in.version()).ok() && !server.sequences.draining());
  return absl::OkStatus();
}

absl::Status ServerMetadata(const Service& server, const pb::ServerMetadataRequest&,
                            pb::ServerMetadataResponse& out) {
  out.set_name(server.name);
  out.set_version(PARLEY_VERSION);
  for (const char* extension :
       {"classification", "sequence", "model_repository", "model_repository(unload_dependents)",
        "schedule_policy", "model_configuration", "binary_tensor_data", "parameters", "statistics",
        "trace", "logging"}) {
    out.add_extensions(extension);
  }
  if (server.shared_memory.CheckAllowed().ok()) {
    out.add_extensions("system_shared_memory");
    if (server.shared_memory.CheckHasCuda().ok()) out.add_extensions("cuda_shared_memory");
  }
  return absl::OkStatus();
}

template <typename Messages>
void DescribeTensors(const ModelSpec& model, const std::vector<TensorSpec>& tensors,
                     Messages& messages) {
  for (const TensorSpec& tensor : tensors) {
    if (!tensor.listed) continue;
    auto& message = *messages.Add();
    message.set_name(tensor.name);
    message.set_datatype(serving::DataTypeName(tensor.type));
    if (model.max_batch_size > 0) message.add_shape(-1);
    for (const int64_t size : tensor.dims) message.add_shape(size);
  }
}

absl::Status ModelMetadata(const Service& server, const pb::ModelMetadataRequest& in,
                           pb::ModelMetadataResponse& out) {
  PARLEY_ASSIGN_OR_RETURN(const auto versions, server.models.FindVersions(in.name(), in.version()));
  for (const ModelHandle& model : versions) out.add_versions(absl::StrCat(model->spec().version));
  const ModelSpec& spec = versions.back()->spec();
  out.set_name(spec.name);
  out.set_platform(spec.platform.empty() ? spec.backend : spec.platform);
  DescribeTensors(spec, spec.inputs, *out.mutable_inputs());
  DescribeTensors(spec, spec.outputs, *out.mutable_outputs());
  return absl::OkStatus();
}

absl::Status ModelConfig(const Service& server, const pb::ModelConfigRequest& in,
                         pb::ModelConfigResponse& out) {
  PARLEY_ASSIGN_OR_RETURN(const ModelHandle model, server.models.Find(in.name(), in.version()));
  DescribeConfig(model->spec(), server.sequences.limits().max_sequences, *out.mutable_config());
  return absl::OkStatus();
}

void Report(const Statistics::Total& total, pb::StatisticDuration& message) {
  message.set_count(total.count);
  message.set_ns(total.time.count());
}

template <typename Message>
void ReportCompute(const Statistics::Compute& compute, Message& message) {
  Report(compute.input, *message.mutable_compute_input());
  Report(compute.infer, *message.mutable_compute_infer());
  Report(compute.output, *message.mutable_compute_output());
}

void Report(const Statistics::Responses& row, pb::InferResponseStatistics& message) {
  Report(row.success, *message.mutable_success());
  Report(row.empty, *message.mutable_empty_response());
  Report(row.failure, *message.mutable_fail());
  Report(row.cancelled, *message.mutable_cancel());
  Report({row.success.count + row.empty.count + row.failure.count,
          row.success.time + row.empty.time + row.failure.time},
         *message.mutable_compute_infer());
  Report({.count = row.success.count + row.failure.count}, *message.mutable_compute_output());
}

void Report(const serving::Model& model, pb::ModelStatistics& message) {
  const Statistics::Totals totals = model.statistics().Read();
  message.set_name(model.spec().name);
  message.set_version(absl::StrCat(model.spec().version));
  message.set_last_inference(totals.last_request.time_since_epoch() / std::chrono::milliseconds(1));
  message.set_inference_count(totals.items);
  pb::InferStatistics& requests = *message.mutable_inference_stats();
  Report(totals.success, *requests.mutable_success());
  Report(totals.failure, *requests.mutable_fail());
  Report(totals.queue, *requests.mutable_queue());
  ReportCompute(totals.compute, requests);
  for (const auto& [size, batches] : totals.batches) {
    pb::InferBatchStatistics& row = *message.add_batch_stats();
    row.set_batch_size(size);
    ReportCompute(batches, row);
    message.set_execution_count(message.execution_count() + batches.infer.count);
  }
  for (size_t place = 0; place < totals.responses.size(); ++place) {
    Report(totals.responses[place], (*message.mutable_response_stats())[absl::StrCat(place)]);
  }
}

absl::Status ModelStatistics(const Service& server, const pb::ModelStatisticsRequest& in,
                             pb::ModelStatisticsResponse& out) {
  std::vector<ModelHandle> models = server.models.All();
  if (!in.name().empty()) {
    PARLEY_ASSIGN_OR_RETURN(models, server.models.FindVersions(in.name(), in.version()));
  }
  for (const ModelHandle& model : models) Report(*model, *out.add_model_stats());
  return absl::OkStatus();
}

// A HealthCheckResponse, whose one field is SERVING or NOT_SERVING. The service's name is ignored.
void HealthCheck(const Service& server, std::string_view /*request*/, Answer answer) {
  std::move(answer)(std::string(server.ready() ? "\x08\x01" : "\x08\x02"));
}

constexpr NamedQuery kQueries[] = {
    {kHealthCheck, HealthCheck},
    {"ServerLive", Typed<ServerLive>},
    {"ServerReady", Typed<ServerReady>},
    {"ModelReady", Typed<ModelReady>},
    {"ServerMetadata", Typed<ServerMetadata>},
    {"ModelMetadata", Typed<ModelMetadata>},
    {"ModelConfig", Typed<ModelConfig>},
    {"ModelStatistics", Typed<ModelStatistics>},
};

}  // namespace

Access AccessFor(std::string_view method) {
  if (method == kHealthCheck || method == "ServerLive" || method == "ServerReady" ||
      method == "ModelReady") {
    return Access::kAnyone;
  }
  // The index is how clients find a model.
  const bool manages = method != "RepositoryIndex" &&
                       std::ranges::count(ManagementQueries(), method, &NamedQuery::method) > 0;
  return manages ? Access::kManage : Access::kUse;
}

void AnswerQuery(std::string_view method, std::string_view request, const Service& service,
                 Answer answer) {
  for (const auto queries : {std::span<const NamedQuery>(kQueries), ManagementQueries()}) {
    const auto found = std::ranges::find(queries, method, &NamedQuery::method);
    if (found != queries.end()) return found->run(service, request, std::move(answer));
  }
  std::move(answer)(absl::UnimplementedError(
      absl::StrCat("this server does not offer the method ", Quote(method))));
}

}  // namespace parley::frontend
