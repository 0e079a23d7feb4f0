#include "frontend/grpc/queries.h"

#include <chrono>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "grpc_service.pb.h"
#include "serving/quote.h"

namespace parley::frontend {
namespace {

namespace pb = inference;
using serving::ModelHandle;
using serving::ModelSpec;
using serving::TensorSpec;

struct Server {
  const serving::Repository& models;
  const serving::SequenceTable& sequences;
};

absl::Status ServerLive(const Server&, const pb::ServerLiveRequest&, pb::ServerLiveResponse& out) {
  out.set_live(true);
  return absl::OkStatus();
}

absl::Status ServerReady(const Server& server, const pb::ServerReadyRequest&,
                         pb::ServerReadyResponse& out) {
  out.set_ready(!server.sequences.draining());
  return absl::OkStatus();
}

absl::Status ModelReady(const Server& server, const pb::ModelReadyRequest& in,
                        pb::ModelReadyResponse& out) {
  out.set_ready(server.models.Find(in.name(), in.version()).ok() && !server.sequences.draining());
  return absl::OkStatus();
}

absl::Status ServerMetadata(const Server&, const pb::ServerMetadataRequest&,
                            pb::ServerMetadataResponse& out) {
  out.set_name("parley");
  out.set_version(PARLEY_VERSION);
  for (const char* extension : {"sequence", "model_configuration", "parameters", "statistics"}) {
    out.add_extensions(extension);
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

absl::Status ModelMetadata(const Server& server, const pb::ModelMetadataRequest& in,
                           pb::ModelMetadataResponse& out) {
  PARLEY_ASSIGN_OR_RETURN(const auto versions, server.models.FindVersions(in.name(), in.version()));
  for (const ModelHandle& model : versions) out.add_versions(absl::StrCat(model->spec().version));
  const ModelSpec& spec = versions.back()->spec();
  out.set_name(spec.name);
  out.set_platform(spec.backend);
  DescribeTensors(spec, spec.inputs, *out.mutable_inputs());
  DescribeTensors(spec, spec.outputs, *out.mutable_outputs());
  return absl::OkStatus();
}

template <typename Message>
Message& Declare(const TensorSpec& tensor, Message& message) {
  message.set_name(tensor.name);
  message.set_data_type(static_cast<pb::DataType>(tensor.type));
  for (const int64_t size : tensor.dims) message.add_dims(size);
  return message;
}

// The model's config.pbtxt, if it has one, completed with what is in effect.
absl::Status ModelConfig(const Server& server, const pb::ModelConfigRequest& in,
                         pb::ModelConfigResponse& out) {
  PARLEY_ASSIGN_OR_RETURN(const ModelHandle model, server.models.Find(in.name(), in.version()));
  const ModelSpec& spec = model->spec();
  pb::ModelConfig& config = *out.mutable_config();
  if (!config.ParseFromString(spec.config_message)) return absl::InternalError("unreadable config");
  config.set_name(spec.name);
  config.set_backend(spec.backend);
  config.set_max_batch_size(spec.max_batch_size);
  config.mutable_model_transaction_policy()->set_decoupled(true);
  if (!config.has_version_policy()) {
    config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  }
  if (config.input().empty()) {
    for (const TensorSpec& input : spec.inputs) {
      Declare(input, *config.add_input()).set_optional(input.optional);
    }
  }
  if (config.output().empty()) {
    for (const TensorSpec& output : spec.outputs) Declare(output, *config.add_output());
  }
  pb::ModelSequenceBatching& batching = *config.mutable_sequence_batching();
  if (spec.idle_limit) {
    batching.set_max_sequence_idle_microseconds(*spec.idle_limit / std::chrono::microseconds(1));
  }
  if (!batching.has_direct() && batching.oldest().max_candidate_sequences() == 0) {
    batching.mutable_oldest()->set_max_candidate_sequences(
        spec.max_sequences.value_or(server.sequences.limits().max_sequences));
  }
  return absl::OkStatus();
}

void Report(const serving::Statistics::Total& total, pb::StatisticDuration& message) {
  message.set_count(total.count);
  message.set_ns(total.time.count());
}

void Report(const serving::Model& model, pb::ModelStatistics& message) {
  const serving::Statistics::Totals totals = model.statistics().Read();
  message.set_name(model.spec().name);
  message.set_version(absl::StrCat(model.spec().version));
  message.set_last_inference(totals.last_request.time_since_epoch() / std::chrono::milliseconds(1));
  message.set_inference_count(totals.success.count);
  pb::InferStatistics& requests = *message.mutable_inference_stats();
  Report(totals.success, *requests.mutable_success());
  Report(totals.failure, *requests.mutable_fail());
  Report(totals.queue, *requests.mutable_queue());
  Report({.count = totals.compute.count}, *requests.mutable_compute_input());
  Report(totals.compute, *requests.mutable_compute_infer());
  Report({.count = totals.compute.count}, *requests.mutable_compute_output());
  for (const auto& [size, batches] : totals.batches) {
    pb::InferBatchStatistics& row = *message.add_batch_stats();
    row.set_batch_size(size);
    Report(batches.input, *row.mutable_compute_input());
    Report(batches.infer, *row.mutable_compute_infer());
    Report({.count = batches.infer.count}, *row.mutable_compute_output());
    message.set_execution_count(message.execution_count() + batches.infer.count);
  }
}

absl::Status ModelStatistics(const Server& server, const pb::ModelStatisticsRequest& in,
                             pb::ModelStatisticsResponse& out) {
  std::vector<ModelHandle> models = server.models.All();
  if (!in.name().empty()) {
    PARLEY_ASSIGN_OR_RETURN(models, server.models.FindVersions(in.name(), in.version()));
  }
  for (const ModelHandle& model : models) Report(*model, *out.add_model_stats());
  return absl::OkStatus();
}

template <typename In, typename Out>
absl::StatusOr<std::string> Answer(absl::Status (*query)(const Server&, const In&, Out&),
                                   const Server& server, std::string_view request) {
  In in;
  if (!in.ParseFromString(request)) {
    return absl::InvalidArgumentError(absl::StrCat("the request is no valid ", in.GetTypeName()));
  }
  Out out;
  PARLEY_RETURN_IF_ERROR(query(server, in, out));
  return out.SerializeAsString();
}

}  // namespace

absl::StatusOr<std::string> AnswerQuery(std::string_view method, std::string_view request,
                                        const serving::Repository& models,
                                        const serving::SequenceTable& sequences) {
  const Server server{models, sequences};
  if (method == "ServerLive") return Answer(ServerLive, server, request);
  if (method == "ServerReady") return Answer(ServerReady, server, request);
  if (method == "ModelReady") return Answer(ModelReady, server, request);
  if (method == "ServerMetadata") return Answer(ServerMetadata, server, request);
  if (method == "ModelMetadata") return Answer(ModelMetadata, server, request);
  if (method == "ModelConfig") return Answer(ModelConfig, server, request);
  if (method == "ModelStatistics") return Answer(ModelStatistics, server, request);
  return absl::UnimplementedError(
      absl::StrCat("this server does not offer the method ", serving::Quote(method)));
}

}  // namespace parley::frontend
