#include "serving/config/scheduling_config.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/quote.h"
#include "model_config.pb.h"
#include "serving/config/model_store.h"

namespace parley::serving {
namespace {

using inference::ModelSequenceBatching;

// What dynamic_batching and sequence_batching.oldest have in common.
template <typename Message>
BatchingPolicy ReadJoining(const Message& message, int max_batch_size, ConfigIssues& issues) {
  BatchingPolicy policy{.max_delay = FromMicroseconds(message.max_queue_delay_microseconds()),
                        .preserve_ordering = message.preserve_ordering()};
  for (const int size : message.preferred_batch_size()) {
    // A back end may yet complete a max_batch_size of 0.
    if (size < 1 || (max_batch_size > 0 && size > max_batch_size)) {
      issues.AddError("preferred_batch_size", size,
                      absl::StrCat("from 1 to max_batch_size (", max_batch_size, ")"));
    }
    policy.preferred_sizes.push_back(size);
  }
  return policy;
}

QueuePolicy ReadQueue(const inference::ModelQueuePolicy& message) {
  return {.timeout = FromMicroseconds(message.default_timeout_microseconds()),
          .allow_timeout_override = message.allow_timeout_override(),
          .delay = message.timeout_action() == inference::ModelQueuePolicy::DELAY,
          .max_size = message.max_queue_size()};
}

BatchingPolicy ReadDynamic(const inference::ModelConfig& config, ConfigIssues& issues) {
  const inference::ModelDynamicBatching& message = config.dynamic_batching();
  BatchingPolicy policy = ReadJoining(message, config.max_batch_size(), issues);
  policy.priority_levels = message.priority_levels();
  policy.default_queue = ReadQueue(message.default_queue_policy());
  const auto check_level = [&](std::string_view field, uint64_t level) {
    if (level >= 1 && level <= policy.priority_levels) return;
    issues.AddError(field, level,
                    absl::StrCat("from 1 to priority_levels (", policy.priority_levels, ")"));
  };
  if (policy.priority_levels > 0) {
    policy.default_priority = message.default_priority_level();
    check_level("default_priority_level", policy.default_priority);
  }
  bool reorders = policy.priority_levels > 1 || policy.default_queue.delay;
  for (const auto& [level, queue] : message.priority_queue_policy()) {
    check_level("a key of priority_queue_policy", level);
    policy.queues[level] = ReadQueue(queue);
    reorders |= policy.queues[level].delay;
  }
  if (policy.preserve_ordering && reorders) {
    issues.AddError("preserve_ordering", "true",
                    "false with several priority levels or with DELAY");
  }
  return policy;
}

ControlInput ReadControl(const std::string& name, const ModelSequenceBatching::Control& message,
                         ConfigIssues& issues) {
  const std::string field = absl::StrCat("control_input ", Quote(name));
  ControlInput control{.name = name, .kind = static_cast<ControlInput::Kind>(message.kind())};
  if (control.kind == ControlInput::Kind::kSequenceId) {
    control.type = static_cast<DataType>(message.data_type());
    const std::string type = ConfigName(control.type);
    if (type != "TYPE_STRING" && !type.ends_with("INT32") && !type.ends_with("INT64")) {
      issues.AddError(field + ": data_type", type,
                      "TYPE_UINT64, TYPE_INT64, TYPE_UINT32, TYPE_INT32 or TYPE_STRING");
    }
    return control;
  }
  int values = 0;
  const auto take = [&](const auto& pair, DataType type) {
    values += pair.size();
    if (pair.size() != 2) return;
    control.type = type;
    control.if_false = BytesOf(pair[0]);
    control.if_true = BytesOf(pair[1]);
  };
  take(message.int32_false_true(), DataType::kInt32);
  take(message.fp32_false_true(), DataType::kFp32);
  take(message.bool_false_true(), DataType::kBool);
  if (values != 2 || control.type == DataType::kInvalid) {
    issues.AddError(field + ": the number of false_true values", values, "2, of one type");
  }
  return control;
}

StateTensor ReadState(const ModelSequenceBatching::State& message, ConfigIssues& issues) {
  const std::string field = absl::StrCat("state ", Quote(message.input_name()));
  StateTensor state{.input = message.input_name(),
                    .output = message.output_name(),
                    .type = static_cast<DataType>(message.data_type()),
                    .dims = ReadDims(message.dims(), field + ": dims", issues)};
  if (state.type == DataType::kInvalid) issues.AddError(field + ": data_type", "missing", "given");
  state.initial_dims = state.dims;
  std::ranges::replace(state.initial_dims, -1, 1);
  if (message.initial_state_size() > 1) {
    issues.AddError(field + ": initial_state", "given twice", "given once");
  }
  for (const auto& initial : message.initial_state()) {
    state.initial_dims.assign(initial.dims().begin(), initial.dims().end());
    state.initial_file = initial.data_file();
    CheckFileName(field + ": data_file", state.initial_file, issues);
    if (!ShapeFits(state.initial_dims, state.dims) ||
        std::ranges::any_of(state.initial_dims, [](int64_t size) { return size < 0; })) {
      issues.AddError(field + ": the dims of initial_state", ShapeText(state.initial_dims),
                      "fixed sizes that fit " + ShapeText(state.dims));
    }
  }
  return state;
}

void ReadSequences(const ModelSequenceBatching& message, ModelSpec& spec, ConfigIssues& issues) {
  spec.batching = ReadJoining(message.oldest(), spec.max_batch_size, issues);
  if (message.has_direct()) {
    spec.batching->max_delay = FromMicroseconds(message.direct().max_queue_delay_microseconds());
  }
  if (const uint64_t idle = message.max_sequence_idle_microseconds(); idle > 0) {
    spec.idle_limit = FromMicroseconds(idle);
  }
  const int candidates = message.oldest().max_candidate_sequences();
  if (candidates < 0) issues.AddError("max_candidate_sequences", candidates, "0 or more");
  if (candidates > 0) spec.max_sequences = candidates;
  for (const auto& input : message.control_input()) {
    for (const auto& control : input.control()) {
      spec.controls.push_back(ReadControl(input.name(), control, issues));
    }
  }
  for (const auto& state : message.state()) spec.states.push_back(ReadState(state, issues));
}

}  // namespace

void ReadScheduling(const inference::ModelConfig& config, ModelSpec& spec, ConfigIssues& issues) {
  if (config.has_dynamic_batching()) spec.batching = ReadDynamic(config, issues);
  if (config.has_sequence_batching()) ReadSequences(config.sequence_batching(), spec, issues);
}

Shape ReadDims(std::span<const int64_t> sizes, std::string_view field, ConfigIssues& issues) {
  if (std::ranges::any_of(sizes, [](int64_t size) { return size < -1; })) {
    issues.AddError(field, ShapeText(sizes), "sizes from 0 up, or -1 for any size");
  }
  return {sizes.begin(), sizes.end()};
}

}  // namespace parley::serving
